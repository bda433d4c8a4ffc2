// The scanned fields and the cells found in them, drawn in the stage's micrometres.

import { element, find, shape, title } from "./page.js";

export function drawMap({ fields, cells }) {
  const boxes = fields.map((field, index) => ({
    x: field.x_um - field.width_um / 2,
    y: field.y_um - field.height_um / 2,
    width: field.width_um,
    height: field.height_um,
    class: `${field.counted ? "" : "skipped"} ${index === fields.length - 1 ? "latest" : ""}`,
  }));
  // A line of no length with round ends is a dot that keeps its size at any zoom.
  const dots = cells.map(({ x_um, y_um, label }) => ({ x1: x_um, x2: x_um, y1: y_um, y2: y_um, "data-label": label }));
  const map = find("#map");
  map.replaceChildren(...boxes.map((box) => shape("rect", box)), ...dots.map((dot) => shape("line", dot)));
  const { x, y, width, height } = map.getBBox();
  const margin = 0.05 * Math.max(width, height, 1);
  map.setAttribute("viewBox", [x - margin, y - margin, width + 2 * margin, height + 2 * margin].join(" "));
  const size = `${(width / 1000).toFixed(1)} × ${(height / 1000).toFixed(1)} mm`;
  find("#map-size").textContent = fields.length ? `${fields.length} fields over ${size}` : "No fields";
  const labels = [...new Set(cells.map((cell) => cell.label))].sort();
  find("#legend").replaceChildren(...labels.map((label) => element("span", { className: "dot", label }, title(label))));
}
