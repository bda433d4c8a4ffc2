// The rings on the film. Each stands clear of what it marks, and keeps a least size when the film is far away.

import { element, find } from "./page.js";

export const CELL_RING_UM = 11;
const CURSOR = "#f0a800";
const COUNTED = {
  red_cells: { colour: "#0b7a8a", radiusUm: 0.5, filled: true },
  platelets: { colour: "#0a8f2f", radiusUm: 3.2 },
  platelet_clumps: { colour: "#d0102a", radiusUm: 9 },
};
const colours = new Map();

/** page.css gives each class its colour. */
function colourOf(label) {
  if (!colours.has(label)) {
    const probe = find("main").appendChild(element("span", { label, hidden: true }));
    colours.set(label, getComputedStyle(probe).getPropertyValue("--class"));
    probe.remove();
  }
  return colours.get(label);
}

export class Pen {
  #context;
  #px;

  /** The context's units are the film's. */
  constructor(context, pxPerUm) {
    this.#context = context;
    this.#px = 1 / pxPerUm;
  }

  cell(place, label, isCounted) {
    this.#ring(place, { colour: colourOf(label), radiusUm: CELL_RING_UM, dashed: !isCounted });
  }

  cursor(place, dashed = false) {
    this.#ring(place, { colour: CURSOR, radiusUm: CELL_RING_UM + 5 * this.#px, widthPx: 3, dashed });
  }

  counted(field, marks) {
    for (const [kind, style] of Object.entries(COUNTED)) {
      for (const [x, y] of marks[kind] ?? []) this.#ring(field.toFilm.transformPoint({ x, y }), { widthPx: 1.5, leastPx: 1, ...style });
    }
  }

  #ring({ x, y }, { colour, radiusUm, widthPx = 2, leastPx = 3, dashed, filled }) {
    const context = Object.assign(this.#context, { strokeStyle: colour, fillStyle: colour, lineWidth: widthPx * this.#px });
    context.setLineDash(dashed ? [5 * this.#px, 4 * this.#px] : []);
    context.beginPath();
    context.arc(x, y, Math.max(radiusUm, leastPx * this.#px), 0, 2 * Math.PI);
    filled ? context.fill() : context.stroke();
  }
}
