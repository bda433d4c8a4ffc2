// The chosen cell at large, what the model made of it, and a button for each class.

import { element, find, on, setAttributes, title } from "./page.js";

const SCALE_BAR_UM = 10;

export const pictureOf = (cell) => `/scans/${cell.scan_id}/cells/${cell.id}`;
export const isTicked = (cell) => Boolean(cell.given) && !cell.unsaved;
export const percent = (cell) => `${Math.floor(100 * cell.confidence)}%`;

export function furnishInspector(keys, patchUm, give) {
  for (const [label, key] of Object.entries(keys)) {
    const button = element("button", { label }, key ? element("kbd", {}, key) : "", title(label));
    on(find("#palette").appendChild(button), "click", () => give(label));
  }
  setAttributes(find("#large rect"), { x: "5%", y: "94%", height: 3, width: `${(100 * SCALE_BAR_UM) / patchUm}%` });
  setAttributes(find("#large text"), { x: "5%", y: "94%", dy: -6 }).textContent = `${SCALE_BAR_UM} µm`;
  on(find("#large img"), "click", ({ target }) => {
    find("#close-up img").src = target.src;
    find("#close-up").showModal();
  });
  on(find("#close-up"), "click", () => find("#close-up").close());
}

export function inspect(cell, isCounted) {
  const large = find("#large img");
  if (large.getAttribute("src") !== pictureOf(cell)) Object.assign(large, { src: pictureOf(cell), hidden: false });
  find("#large svg").removeAttribute("hidden");
  const label = cell.given ?? cell.label;
  const remarks = [
    isCounted ? !cell.added && `Runner-up: ${title(cell.runner_up)}.` : "Not counted: give it a class to restore it.",
    !cell.readable && "Stain or focus is outside what the model reads.",
    cell.cut && "Cut by the frame.",
    cell.from_scan && "From the combined scan, so not on this film.",
  ];
  find("#call").replaceChildren(
    element("h2", { className: "dot", label }, title(label), isTicked(cell) ? " ✓" : ""),
    element("p", {}, cell.added ? "Added on the film." : `Model: ${title(cell.best_label)}, ${percent(cell)}.`),
    element("p", { className: "faint" }, remarks.filter(Boolean).join(" ")),
  );
  for (const button of find("#palette").children) button.ariaPressed = button.dataset.label === label;
}
