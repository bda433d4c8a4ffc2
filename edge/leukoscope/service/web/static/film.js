// The film: every kept field with its cells ringed. It serves two panes: "film", where cells are chosen and added,
// and "findings", where the best fields show what was counted of red cells and platelets.

import { api } from "./device.js";
import { isCommand, onKey, takesText } from "./keys.js";
import { CELL_RING_UM, Pen } from "./marks.js";
import { Mosaic } from "./mosaic.js";
import { attempt, complain, find, on } from "./page.js";
import { onPane, pane, showPane } from "./panes.js";
import { Viewport, centreOf, distance, overlap, squareAround } from "./viewport.js";

const CELL_PX_PER_UM = 3;
// Further out a cell is a speck, so a tap goes closer and adds nothing.
const LEAST_PX_PER_UM_TO_ADD = 0.6;
const CELL_REACH_UM = 7;
const FINGER_PX = 10;
const KEY_STEP_PX = 120;
const SCALE_BARS_UM = [2000, 1000, 500, 200, 100, 50, 20, 10, 5, 2];
const LONGEST_SCALE_BAR_PX = 110;

export class Film {
  #canvas = find("#film canvas");
  #view = new Viewport(this.#canvas, { moved: () => this.redraw(), tapped: (point) => this.#tap(point) });
  #scan;
  #gallery;
  #owner;
  #mosaic = null;
  #loading = null;
  /** The place of a missed cell, until it has been given a class and saved. */
  #spot = null;
  #adding = new Set();
  #uppermost = null;
  #shownCell = null;
  #frame = null;

  /** The owner has `label(labels)`, `mayChange()`, and `add(spot, label)`, which resolves once that is saved. */
  constructor(scan, gallery, owner) {
    this.#scan = scan;
    this.#gallery = gallery;
    this.#owner = owner;
    const actions = {
      "+": () => this.#view.zoom(1.5),
      "-": () => this.#view.zoom(1 / 1.5),
      Home: () => this.#view.fit(this.#mosaic.bounds),
      PageUp: () => this.#step(-1),
      PageDown: () => this.#step(1),
      ArrowLeft: () => this.#view.pan(-KEY_STEP_PX, 0),
      ArrowRight: () => this.#view.pan(KEY_STEP_PX, 0),
      ArrowUp: () => this.#view.pan(0, -KEY_STEP_PX),
      ArrowDown: () => this.#view.pan(0, KEY_STEP_PX),
      Escape: () => this.#setSpot(null),
    };
    for (const button of document.querySelectorAll("#film [data-key]")) on(button, "click", actions[button.dataset.key]);
    on(find("#marked"), "click", () => {
      find("#marked").ariaPressed = !this.#isMarked;
      this.redraw();
    });
    onKey((event) => {
      const action = actions[event.key === "=" ? "+" : event.key];
      const isOurs = action && this.#isOpen && !isCommand(event) && !takesText(event.target) && !event.target.closest(".findings");
      if (isOurs) action();
      return Boolean(isOurs);
    });
    onPane(() => attempt(() => this.#open()));
  }

  /** A class was chosen while the film is in front. */
  give(label) {
    const cell = this.#gallery.current;
    const place = this.#spot ?? this.#mosaic?.placeOf(cell);
    if (!place) return complain("Choose a cell on the film first.");
    if (!overlap(squareAround(place, CELL_RING_UM), this.#view.box)) return this.#view.go(place);
    if (!this.#spot) return this.#owner.label({ [cell.id]: label });
    if (this.#adding.has(place)) return complain("This cell is being added.", () => this.#adding.has(place));
    if (this.#owner.mayChange()) attempt(() => this.#add(place, label));
  }

  redraw() {
    if (!this.#isOpen) return;
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      if (this.#isOpen) this.#draw();
    });
  }

  get #isOpen() {
    return Boolean(this.#mosaic) && ["film", "findings"].includes(pane());
  }

  get #isMarked() {
    return find("#marked").ariaPressed === "true";
  }

  /** The fields that Previous and Next go through. */
  get #tour() {
    const full = this.#mosaic.fields.filter((field) => field.full);
    return pane() === "findings" && full.length ? full : this.#mosaic.fields;
  }

  get #tourStop() {
    const away = this.#tour.map((field) => distance(centreOf(field.box), this.#view));
    return away.indexOf(Math.min(...away));
  }

  async #open() {
    this.#setSpot(null);
    if (!["film", "findings"].includes(pane())) return;
    await (this.#loading ??= this.#load());
    if (!this.#isOpen) return;
    this.#canvas.focus();
    const cell = this.#gallery.current;
    const place = this.#mosaic.placeOf(cell);
    if (pane() === "findings") {
      this.#shownCell = null;
      this.#show(this.#tour[0]);
    } else if (!place) {
      this.#show(this.#tour[0]);
    } else {
      this.#gallery.choose(cell.id);
      // Coming back with the same cell finds the film where it was left.
      if (cell.id === this.#shownCell) return this.redraw();
      [this.#shownCell, this.#uppermost] = [cell.id, place.field];
      this.#view.go(place, CELL_PX_PER_UM);
    }
  }

  async #load() {
    try {
      const fields = await api(`/api/scans/${this.#scan}/fields`);
      find("#film").classList.add(fields.length ? "kept" : "none");
      if (!fields.length) return;
      this.#mosaic = new Mosaic(this.#scan, fields, () => this.redraw());
      this.#view.bounds = this.#mosaic.bounds;
    } catch (error) {
      this.#loading = null;
      throw error;
    }
  }

  #step(direction) {
    this.#show(this.#tour.at((this.#tourStop + direction) % this.#tour.length));
  }

  #show(field) {
    this.#uppermost = field;
    this.#view.fit(field.box);
    // Red cells are judged from close by.
    if (pane() === "findings") this.#view.go(this.#view, Math.max(this.#view.pxPerUm, CELL_PX_PER_UM));
  }

  #placedCells() {
    return this.#gallery.cells.map((cell) => ({ cell, place: this.#mosaic.placeOf(cell) })).filter(({ place }) => place);
  }

  #tap(point) {
    if (pane() !== "film" || !this.#isOpen) return;
    const reachUm = Math.max(CELL_REACH_UM, FINGER_PX / this.#view.pxPerUm);
    const [nearest] = this.#placedCells()
      .filter(({ place }) => distance(place, point) < reachUm)
      .sort((a, b) => distance(a.place, point) - distance(b.place, point));
    const isFar = this.#view.pxPerUm < LEAST_PX_PER_UM_TO_ADD;
    if (nearest) this.#choose(nearest.cell);
    this.#setSpot(nearest || isFar ? null : this.#mosaic.spotAt(point, this.#uppermost));
    if (isFar) this.#view.go(nearest?.place ?? point, CELL_PX_PER_UM);
  }

  #choose(cell) {
    this.#shownCell = cell.id;
    this.#gallery.choose(cell.id);
  }

  #setSpot(spot) {
    this.#spot = spot;
    find(".inspector").classList.toggle("missed", Boolean(spot));
    this.redraw();
  }

  async #add(spot, label) {
    this.#adding.add(Object.assign(spot, { label }));
    await this.#owner.add(spot, label);
    this.#adding.delete(spot);
    if (this.#spot !== spot) return this.redraw();
    // The cell that now lies there is selected in the spot's stead. If none does, no other may take its keys.
    const there = this.#placedCells().find(({ place }) => distance(place, spot) < CELL_REACH_UM);
    if (there) this.#choose(there.cell);
    this.#setSpot(there ? null : spot);
  }

  #draw() {
    const { box, pxPerUm } = this.#view;
    if (this.#spot) this.#mosaic.draw(...contextOver(find("#large canvas"), squareAround(this.#spot, this.#gallery.patchUm)), this.#uppermost);
    const [context] = contextOver(this.#canvas, box);
    this.#mosaic.draw(context, box, pxPerUm, this.#uppermost);
    const pen = new Pen(context, pxPerUm);
    const tour = this.#tour;
    const field = tour[this.#tourStop];
    if (pane() === "film") this.#ringCells(pen);
    else if (this.#isMarked && field.full) pen.counted(field, this.#mosaic.marksOf(field) ?? {});
    this.#canvas.ariaBusy = this.#mosaic.isBusy;
    find("#film-failed").hidden = !this.#mosaic.hasFailed;
    find("#field-number").value = `${tour === this.#mosaic.fields ? "Field" : "Best field"} ${tour.indexOf(field) + 1} of ${tour.length}`;
    const barUm = SCALE_BARS_UM.find((um) => um * pxPerUm <= LONGEST_SCALE_BAR_PX);
    Object.assign(find("#scale-bar"), { textContent: `${barUm} µm` }).style.width = `${barUm * pxPerUm}px`;
  }

  #ringCells(pen) {
    for (const { cell, place } of this.#isMarked ? this.#placedCells() : []) {
      pen.cell(place, cell.given ?? cell.label, this.#gallery.isCounted(cell));
    }
    for (const spot of this.#adding) pen.cell(spot, spot.label, false);
    const chosen = this.#spot ?? this.#mosaic.placeOf(this.#gallery.current);
    if (chosen) pen.cursor(chosen, Boolean(this.#spot));
  }
}

/** Clear a canvas, and give its context in the film's units, with the `box` that it shows and its scale. */
function contextOver(canvas, box) {
  const pxPerUm = canvas.clientWidth / box.width;
  [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  const context = canvas.getContext("2d");
  context.scale(pxPerUm * devicePixelRatio, pxPerUm * devicePixelRatio);
  context.translate(-box.x, -box.y);
  return [context, box, pxPerUm];
}

export const toggleFilm = () => showPane(pane() === "film" ? "cells" : "film");
