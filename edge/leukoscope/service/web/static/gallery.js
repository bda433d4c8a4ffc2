// Cells in groups, with a cursor, a selection, a large view and a key for each class.

import { isCommand, onKey, takesText } from "./keys.js";
import { element, find, on, setAttributes, title } from "./page.js";

const SCALE_BAR_UM = 10;

const pictureOf = (cell) => `/scans/${cell.scan_id}/cells/${cell.id}.png`;
const isTicked = (cell) => Boolean(cell.given) && !cell.unsaved;
const percent = (cell) => `${Math.floor(100 * cell.confidence)}%`;

export class Gallery {
  #root = find("#gallery");
  #cells = new Map();
  #tiles = new Map();
  #groups = new Map();
  #order = [];
  #keys = {};
  #groupOrder = [];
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
   * `undo()` and `emptyText`; and perhaps `chose(cell)`, `pictureOf(cell)` and `keys`, further actions on the selection. */
  constructor(owner) {
    this.#owner = owner;
    this.#root.addEventListener("click", (event) => this.#click(event));
    onKey((event) => this.#press(event));
    this.#button(find("#undo"), () => owner.undo());
    this.#button(find("#many"), () => this.#setMany(!this.#many));
    on(find("#show-keys"), "click", () => find("#keys").showModal());
    for (const dialog of document.querySelectorAll("dialog")) dialog.addEventListener("close", () => this.focus());
    this.focus();
  }

  focus() {
    this.#root.focus({ preventScroll: true });
  }

  /** Show the cells with the labels that they will have once every edit is saved. */
  show({ cells, keys, order, patch_um }, { values, unsaved }) {
    if (!this.#groupOrder.length) this.#furnish(keys, order, patch_um);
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

  #furnish(keys, order, patchUm) {
    this.#keys = keys;
    this.#groupOrder = order;
    for (const [label, key] of Object.entries(keys)) {
      const button = element("button", { label }, key ? element("kbd", {}, key) : "", title(label));
      find("#palette").append(this.#button(button, () => this.#label(() => label)));
    }
    setAttributes(find("#large rect"), { x: "5%", y: "94%", height: 3, width: `${(100 * SCALE_BAR_UM) / patchUm}%` });
    setAttributes(find("#large text"), { x: "5%", y: "94%", dy: -6 }).textContent = `${SCALE_BAR_UM} µm`;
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
    group.querySelector("h2 span").textContent = cells.length;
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
    return view.height > 0 && !boxes.some(({ top, bottom }) => bottom > view.top && top < view.bottom);
  }

  #mark() {
    const selection = new Set(this.#selection);
    for (const [id, tile] of this.#tiles) {
      if (tile.ariaSelected !== String(selection.has(id))) tile.ariaSelected = selection.has(id);
      tile.classList.toggle("cursor", id === this.#cursor);
    }
    find("#selected").textContent = this.#many || this.#kept.size || selection.size > 1 ? `${selection.size} selected` : "";
    if (this.#cursor !== null) this.#enlarge(this.#cells.get(this.#cursor));
  }

  #enlarge(cell) {
    this.#root.setAttribute("aria-activedescendant", `cell-${cell.id}`);
    const large = find("#large img");
    if (large.getAttribute("src") !== pictureOf(cell)) Object.assign(large, { src: pictureOf(cell), hidden: false });
    find("#large svg").removeAttribute("hidden");
    const label = cell.given ?? cell.label;
    const remarks = [!cell.readable && "Stain or focus is outside what the model reads.", cell.cut && "Cut by the frame."];
    find("#call").replaceChildren(
      element("h2", { className: "dot", label }, title(label), isTicked(cell) ? " ✓" : ""),
      element("p", {}, `Model: ${title(cell.best_label)}, ${percent(cell)}.`),
      element("p", { className: "faint" }, [`Runner-up: ${title(cell.runner_up)}.`, ...remarks].filter(Boolean).join(" ")),
    );
    for (const button of find("#palette").children) button.ariaPressed = button.dataset.label === label;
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
    const onControl = ["Enter", " "].includes(event.key) && event.target.closest("button, a");
    const isAway = !find(".inspector").checkVisibility() && !isCommand(event);
    if (takesText(event.target) || onControl || isAway || event.altKey || this.#cursor === null) return false;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const label = Object.keys(this.#keys).find((name) => this.#keys[name] === key);
    const tile = this.#tiles.get(this.#cursor);
    const group = tile.closest("section");
    const go = (id) => this.#go(id, { extend: event.shiftKey });
    // A key held down must not label cells that nobody has looked at.
    const once = (action) => () => event.repeat || action();
    const onSeen = (action) => once(() => (this.#isScrolledAway() ? this.reveal() : action()));
    const withControl = {
      z: once(() => event.shiftKey || this.#owner.undo()),
      a: () => {
        this.#kept.clear();
        this.#go(this.#cursor, { spread: [...group.lastChild.children].map((member) => member.cellId) });
      },
    };
    const plain = {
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
      " ": once(() => this.#toggle(this.#cursor)),
      "?": () => find("#keys").showModal(),
      ...(label && { [key]: onSeen(() => this.#label(() => label)) }),
      ...(this.#owner.keys?.[key] && { [key]: onSeen(() => this.act(this.#owner.keys[key])) }),
    };
    const action = (event.ctrlKey || event.metaKey ? withControl : plain)[key];
    action?.();
    return Boolean(action);
  }

  #inNextRow(from, direction) {
    const tiles = this.#order.map((id) => this.#tiles.get(id));
    const beyond = tiles.filter((tile) => direction * (tile.offsetTop - from.offsetTop) > 0);
    const top = beyond.at(direction > 0 ? 0 : -1)?.offsetTop;
    return beyond.findLast((tile) => tile.offsetTop === top && tile.offsetLeft <= from.offsetLeft)?.cellId;
  }
}

/** Make these the children, moving only those that are out of place. */
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let place = parent.firstChild;
  for (const child of children) child === place ? (place = place.nextSibling) : parent.insertBefore(child, place);
}
