// Cells in groups, with a cursor, a selection and a key for each class.

import { furnishInspector, inspect, isTicked, percent, pictureOf } from "./inspector.js";
import { isCommand, onKey, takesText } from "./keys.js";
import { element, find, on, title } from "./page.js";
import { onPane, pane } from "./panes.js";

export class Gallery {
  patchUm;
  #root = find("#gallery");
  #cells = new Map();
  #tiles = new Map();
  #groups = new Map();
  #order = [];
  #keys = {};
  #groupOrder = [];
  #notCounted = [];
  #cursor = null;
  #anchor = null;
  /** Chosen one by one, and still selected when the cursor moves on. */
  #kept = new Set();
  /** Selected together, until the cursor moves. */
  #spread = new Set();
  #owner;
  // The browser's own lazy loading fetches several screens ahead, which delays the first.
  #loader = new IntersectionObserver((entries) => this.#loadPictures(entries), { root: this.#root, rootMargin: "200px" });

  /** The owner has `groupOf(cell)`, `compare(a, b)`, `label(labels)`, which says whether it took them,
   * `undo()` and `emptyText`; and perhaps `giveOnFilm(label)`, and `keys`, further actions on the selection. */
  constructor(owner) {
    this.#owner = owner;
    this.#root.addEventListener("click", (event) => this.#click(event));
    onKey((event) => this.#press(event));
    this.#button(find("#undo"), () => owner.undo());
    this.#button(find("#many"), () => this.#setMany(!this.#many));
    on(find("#show-keys"), "click", () => find("#keys").showModal());
    for (const dialog of document.querySelectorAll("dialog")) dialog.addEventListener("close", () => this.focus());
    onPane(() => this.reveal());
    this.focus();
  }

  get cells() {
    return [...this.#cells.values()];
  }

  /** The cell in the large view. */
  get current() {
    return this.#cells.get(this.#cursor);
  }

  isCounted(cell) {
    return !this.#notCounted.includes(cell.given ?? cell.label);
  }

  /** Select one cell, and no other. */
  choose(id) {
    this.#cursor = id;
    this.#setMany(false);
  }

  focus() {
    this.#root.focus({ preventScroll: true });
  }

  /** Show the cells with the labels that they will have once every edit is saved. */
  show(state, { values, unsaved }) {
    if (!this.#groupOrder.length) this.#furnish(state);
    // An added cell whose adding is being undone is gone already.
    const cells = state.cells.filter((cell) => !cell.added || values[cell.id]);
    this.#cells = new Map(cells.map((cell) => [cell.id, { ...cell, given: values[cell.id], unsaved: cell.id in unsaved }]));
    this.#arrange();
    if (this.#cells.has(this.#cursor)) return this.#mark();
    this.#cursor = null;
    this.#go(this.#order[0]);
  }

  /** Select the cells that have a key in `values`, as after an undo. */
  select(values) {
    const ids = this.#order.filter((id) => id in values);
    if (!ids.length) return;
    this.#kept = new Set(this.#many ? ids : []);
    this.#go(ids[0], { spread: ids });
  }

  /** Do something with the selection, and go on to the next cell if it was done. */
  act(action) {
    const selection = this.#selection;
    const next = this.#order.slice(this.#order.indexOf(selection[0])).find((id) => !selection.includes(id));
    if (!selection.length || !action(selection.map((id) => this.#cells.get(id)))) return;
    this.#kept.clear();
    this.#go(next);
  }

  get #many() {
    return find("#many").ariaPressed === "true";
  }

  get #selection() {
    const [from, to] = [this.#anchor, this.#cursor].map((id) => this.#order.indexOf(id)).sort((a, b) => a - b);
    const ranged = this.#anchor !== null;
    // The large view shows the cursor, so keys act on it too, unless cells are being ticked off one by one.
    const isShown = (id) => id === this.#cursor && !this.#many;
    const isChosen = (id) => this.#kept.has(id) || this.#spread.has(id) || isShown(id);
    return this.#order.filter((id, at) => isChosen(id) || (ranged && from <= at && at <= to));
  }

  #button(button, action) {
    on(button, "click", () => {
      this.focus();
      return action();
    });
    return button;
  }

  #furnish({ keys, order, not_counted, patch_um }) {
    [this.#keys, this.#groupOrder, this.#notCounted, this.patchUm] = [keys, order, not_counted, patch_um];
    furnishInspector(keys, patch_um, (label) => {
      this.focus();
      pane() === "film" ? this.#owner.giveOnFilm(label) : this.#label(() => label);
    });
  }

  #arrange() {
    const members = new Map();
    for (const cell of [...this.#cells.values()].sort(this.#owner.compare)) {
      const name = this.#owner.groupOf(cell);
      members.has(name) ? members.get(name).push(cell) : members.set(name, [cell]);
    }
    const names = [...members.keys()].sort((a, b) => this.#groupOrder.indexOf(a) - this.#groupOrder.indexOf(b));
    const sections = names.map((name) => this.#group(name, members.get(name)));
    arrange(this.#root, sections.length ? sections : [element("p", { className: "empty" }, this.#owner.emptyText)]);
    this.#order = names.flatMap((name) => members.get(name).map((cell) => cell.id));
  }

  #group(name, cells) {
    if (!this.#groups.has(name)) {
      const heading = element("h2", { className: "dot" }, title(name), element("span", { className: "faint" }));
      const tiles = element("div", { className: "tiles" });
      this.#groups.set(name, element("section", { label: name, role: "group", ariaLabel: title(name) }, heading, tiles));
    }
    const group = this.#groups.get(name);
    group.querySelector("h2 span").textContent = `${cells.length}${this.#notCounted.includes(name) ? ", not counted" : ""}`;
    arrange(group.lastChild, cells.map((cell) => this.#tile(cell)));
    return group;
  }

  #tile(cell) {
    if (!this.#tiles.has(cell.id)) {
      const properties = { className: "tile", role: "option", id: `cell-${cell.id}`, cellId: cell.id, picture: pictureOf(cell) };
      this.#tiles.set(cell.id, element("div", properties, element("img", { alt: "" }), element("span", {})));
      this.#loader.observe(this.#tiles.get(cell.id));
    }
    const tile = this.#tiles.get(cell.id);
    const badge = cell.unsaved ? "unsaved" : cell.given ? "✓" : percent(cell);
    tile.classList.toggle("given", isTicked(cell));
    tile.classList.toggle("unsaved", cell.unsaved);
    if (tile.lastChild.textContent !== badge) tile.lastChild.textContent = badge;
    return tile;
  }

  #loadPictures(entries) {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      target.firstChild.src = target.picture;
      this.#loader.unobserve(target);
    }
  }

  #go(id, { extend = false, spread = [] } = {}) {
    this.#spread = new Set(spread);
    this.#anchor = extend ? (this.#anchor ?? this.#cursor) : null;
    this.#cursor = id ?? this.#cursor;
    this.#mark();
    this.reveal();
  }

  reveal() {
    this.#tiles.get(this.#cursor)?.scrollIntoView({ block: "nearest" });
  }

  #isScrolledAway() {
    const view = this.#root.getBoundingClientRect();
    const boxes = [this.#cursor, ...this.#selection].map((id) => this.#tiles.get(id).getBoundingClientRect());
    return !boxes.some(({ top, bottom }) => bottom > view.top && top < view.bottom);
  }

  #mark() {
    const selection = new Set(this.#selection);
    for (const [id, tile] of this.#tiles) {
      if (tile.ariaSelected !== String(selection.has(id))) tile.ariaSelected = selection.has(id);
      tile.classList.toggle("cursor", id === this.#cursor);
    }
    find("#selected").textContent = this.#many || this.#kept.size || selection.size > 1 ? `${selection.size} selected` : "";
    if (!this.current) return;
    this.#root.setAttribute("aria-activedescendant", `cell-${this.#cursor}`);
    inspect(this.current, this.isCounted(this.current));
  }

  #label(labelOf) {
    this.act((cells) => this.#owner.label(Object.fromEntries(cells.map((cell) => [cell.id, labelOf(cell)]))));
  }

  #setMany(many) {
    find("#many").ariaPressed = many;
    this.#kept.clear();
    this.#go(this.#cursor);
  }

  #toggle(id) {
    if (this.#anchor !== null || this.#spread.size) this.#kept = new Set(this.#selection);
    else this.#kept.delete(id) || this.#kept.add(id);
    this.#go(id);
  }

  #addOrDrop(id) {
    const spread = new Set(this.#selection);
    const dropped = spread.delete(id);
    this.#kept.delete(id);
    this.#go(dropped ? [...spread].at(-1) : id, { spread });
  }

  #click(event) {
    const id = event.target.closest(".tile")?.cellId;
    if (id === undefined) return;
    const adding = event.ctrlKey || event.metaKey;
    if (this.#many) return this.#toggle(id);
    if (adding) return this.#addOrDrop(id);
    if (!event.shiftKey) this.#kept.clear();
    this.#go(id, { extend: event.shiftKey });
  }

  /** Act on a key, and say whether it was ours. */
  #press(event) {
    const onControl = ["Enter", " "].includes(event.key) && event.target.closest("button, a, input");
    if (takesText(event.target) || onControl || event.altKey) return false;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const label = Object.keys(this.#keys).find((name) => this.#keys[name] === key);
    const anywhere = isCommand(event)
      ? { z: once(event, () => event.shiftKey || this.#owner.undo()) }
      : { "?": () => find("#keys").showModal() };
    const onFilm = label && !isCommand(event) && pane() === "film" && once(event, () => this.#owner.giveOnFilm(label));
    const action = anywhere[key] || onFilm || (pane() === "cells" && this.current && this.#actions(event, key, label)[key]);
    if (action) action();
    return Boolean(action);
  }

  #actions(event, key, label) {
    const tile = this.#tiles.get(this.#cursor);
    const group = tile.closest("section");
    const go = (id) => this.#go(id, { extend: event.shiftKey });
    const onSeen = (action) => once(event, () => (this.#isScrolledAway() ? this.reveal() : action()));
    const selectGroup = () => {
      this.#kept.clear();
      this.#go(this.#cursor, { spread: [...group.lastChild.children].map((member) => member.cellId) });
    };
    if (isCommand(event)) return { a: selectGroup };
    return {
      ArrowLeft: () => go(this.#order[this.#order.indexOf(this.#cursor) - 1]),
      ArrowRight: () => go(this.#order[this.#order.indexOf(this.#cursor) + 1]),
      ArrowUp: () => go(this.#inNextRow(tile, -1)),
      ArrowDown: () => go(this.#inNextRow(tile, 1)),
      PageUp: () => go((group.previousSibling ?? group).querySelector(".tile").cellId),
      PageDown: () => go(group.nextSibling?.querySelector(".tile").cellId),
      Home: () => go(this.#order[0]),
      End: () => go(this.#order.at(-1)),
      Enter: onSeen(() => this.#label((cell) => cell.given ?? cell.best_label)),
      Escape: () => this.#setMany(false),
      " ": once(event, () => this.#toggle(this.#cursor)),
      ...(label && { [key]: onSeen(() => this.#label(() => label)) }),
      ...(this.#owner.keys?.[key] && { [key]: onSeen(() => this.act(this.#owner.keys[key])) }),
    };
  }

  #inNextRow(from, direction) {
    const tiles = this.#order.map((id) => this.#tiles.get(id));
    const beyond = tiles.filter((tile) => direction * (tile.offsetTop - from.offsetTop) > 0);
    const top = beyond.at(direction > 0 ? 0 : -1)?.offsetTop;
    return beyond.findLast((tile) => tile.offsetTop === top && tile.offsetLeft <= from.offsetLeft)?.cellId;
  }
}

/** A key held down must not label cells that nobody has looked at. */
const once = (event, action) => () => event.repeat || action();

/** Make these the children, moving only those that are out of place. */
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let place = parent.firstChild;
  for (const child of children) child === place ? (place = place.nextSibling) : parent.insertBefore(child, place);
}
