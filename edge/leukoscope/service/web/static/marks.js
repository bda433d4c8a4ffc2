// The rings on the film. Each stands clear of what it marks, and keeps a least size when the film is far away.

import { element, find } from "./page.js";

export const CELL_RING_UM = 11;
const CURSOR = "#f0a800";
const RED_CELL = "#0b7a8a";
const CROSS_ARM_UM = 1;
const COUNTED = {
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
    this.#crosses((marks.red_cells ?? []).map(([x, y]) => field.toFilm.transformPoint({ x, y })));
    for (const [kind, style] of Object.entries(COUNTED)) {
      for (const [x, y] of marks[kind] ?? []) this.#ring(field.toFilm.transformPoint({ x, y }), { widthPx: 1.5, leastPx: 1, ...style });
    }
  }

  /** A dot on a red cell would pass for an inclusion or a parasite. */
  #crosses(places) {
    const context = Object.assign(this.#context, { strokeStyle: RED_CELL, lineWidth: this.#px });
    context.beginPath();
    for (const { x, y } of places) {
      for (const [across, down] of [[CROSS_ARM_UM, 0], [0, CROSS_ARM_UM]]) {
        context.moveTo(x - across, y - down);
        context.lineTo(x + across, y + down);
      }
    }
    context.stroke();
  }

  #ring({ x, y }, { colour, radiusUm, widthPx = 2, leastPx = 3, dashed }) {
    const context = Object.assign(this.#context, { strokeStyle: colour, lineWidth: widthPx * this.#px });
    context.setLineDash(dashed ? [5 * this.#px, 4 * this.#px] : []);
    context.beginPath();
    context.arc(x, y, Math.max(radiusUm, leastPx * this.#px), 0, 2 * Math.PI);
    context.stroke();
  }
}
