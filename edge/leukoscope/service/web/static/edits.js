// The one way to save. Steps go to the device in order, each on the version that the one before it left.
//
// What the user sees is what is saved, with the waiting steps laid over it. A step that gets no answer waits and is
// sent again. One that is refused as stale stops the tab, until the user has read what was lost.

import { newKey } from "./device.js";
import { attempt, complain, element, find, on, title } from "./page.js";
import { work } from "./session.js";

const ANSWER_S = 8;
const RETRY_MS = 2000;
const SIGNATURES = ["sign", "countersign"];
const NO_DRAFT = { isUnsaved: () => false, save() {} };

export class Edits {
  /** As the device last gave it: `values`, by cell id or detail, and `undoable`, the old values of each change. */
  saved;
  #waiting = [];
  #watchers = [];
  #failure = null;
  #refused = false;
  #retry = () => {};
  #view;

  /**
   * The view has `load()` and `send(step, saved, options)`, which both give what is saved, and `show()`.
   * Its `draft`, if any, is text that has not become a step yet.
   */
  constructor(view) {
    this.#view = { draft: NO_DRAFT, ...view };
    const refusal = find("#refusal");
    work.isUnsaved = () => this.#isUnsaved;
    addEventListener("beforeunload", (event) => work.isUnsaved() && event.preventDefault());
    for (const type of ["click", "auxclick"]) addEventListener(type, (event) => this.#follow(event));
    on(find("#save"), "click", () => this.whenSaved());
    on(refusal.querySelector(".primary"), "click", () => this.load());
    refusal.addEventListener("close", () => this.#refused && refusal.showModal());
  }

  async load() {
    this.saved = await this.#view.load();
    this.#refused = false;
    find("#refusal").close();
    this.show();
  }

  get unsaved() {
    return Object.assign({}, ...this.#waiting.map((step) => step.values));
  }

  get values() {
    return { ...this.saved.values, ...this.unsaved };
  }

  get undoable() {
    return this.#waiting.reduce(undoableAfter, this.saved.undoable);
  }

  has(kind) {
    return this.#waiting.some((step) => step.kind === kind);
  }

  label(labels) {
    const given = Object.values(labels);
    const classes = [...new Set(given)].map(title).join(", ");
    return this.change("labels", labels, `${classes}: ${given.length} ${given.length > 1 ? "cells" : "cell"}`);
  }

  /** Resolves to whether it was saved. `words` name the change if it was not. */
  async change(kind, wanted, words) {
    const now = this.values;
    const keys = Object.keys(wanted).filter((key) => wanted[key] !== now[key]);
    const pick = (values) => Object.fromEntries(keys.map((key) => [key, values[key]]));
    return !keys.length || this.add({ kind, words, values: pick(wanted), old: pick(now) });
  }

  /** Take back the last change, saved or not, and give the values that return. */
  undo() {
    const values = this.undoable.at(-1);
    if (values) this.add({ kind: "undo", words: "Undo", values });
    return values ?? {};
  }

  add(step) {
    if (this.#refused) return Promise.resolve(false);
    return new Promise((resolve) => {
      if (this.#waiting.push({ ...step, key: newKey(), resolve }) === 1) attempt(() => this.#work());
      this.show();
    });
  }

  /** Save everything. Resolves to false, with the cause on the screen, if that cannot be done now. */
  async whenSaved() {
    if (this.#refused) return false;
    this.#view.draft.save();
    this.#retry();
    return !this.#waiting.length || new Promise((resolve) => this.#watchers.push(resolve));
  }

  show() {
    this.#view.show();
    const busy = this.#waiting.length > 0;
    const [words, tone] = this.#failure
      ? [`Not saved: ${this.#failure.message}`, "bad"]
      : busy
        ? ["Saving…", "warn"]
        : this.#isUnsaved || this.#refused
          ? ["Not saved", "warn"]
          : ["Saved", ""];
    Object.assign(find("#saving"), { textContent: words, title: words, className: `chip ${tone}` });
    find("#save").hidden = !this.#failure && (busy || !this.#isUnsaved);
    find("#undo").disabled = !this.undoable.length;
    find("main").classList.toggle("unsaved", busy);
  }

  get #isUnsaved() {
    return this.#waiting.length > 0 || this.#view.draft.isUnsaved();
  }

  async #work() {
    while (this.#waiting.length) {
      const step = this.#waiting[0];
      try {
        this.saved = await this.#view.send(step, this.saved, { key: step.key, seconds: ANSWER_S });
        this.#failure = null;
        this.#waiting.shift().resolve(true);
        this.show();
      } catch (error) {
        // A signature is not kept for whoever logs in next.
        const mayPass = error.status === 0 || error.status >= 500 || (error.status === 401 && !SIGNATURES.includes(step.kind));
        if (!mayPass) return this.#refuse(error);
        await this.#waitToRetry(error);
      }
    }
    this.#tellWatchers(true);
  }

  async #waitToRetry(error) {
    this.#failure = error;
    this.show();
    if (this.#watchers.length) complain(`Your changes are not saved yet: ${error.message}.`, () => this.#failure);
    this.#tellWatchers(false);
    await new Promise((resolve) => setTimeout((this.#retry = resolve), RETRY_MS));
  }

  #refuse({ status, message }) {
    const lost = this.#waiting.splice(0);
    this.#failure = null;
    // A mistyped value leaves the tab up to date, unless later steps were built on it.
    this.#refused = status !== 400 || lost.length > 1;
    for (const step of lost) step.resolve(false);
    this.#tellWatchers(false);
    this.show();
    if (!this.#refused) return complain(message);
    for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
    const refusal = find("#refusal");
    refusal.querySelector("p").textContent = `${message}.`;
    refusal.querySelector("ul").replaceChildren(...lost.map((step) => element("li", {}, step.words)));
    refusal.showModal();
  }

  #tellWatchers(saved) {
    for (const resolve of this.#watchers.splice(0)) resolve(saved);
  }

  /** A link waits for the saves, so that a report holds what the screen showed. */
  async #follow(event) {
    const link = event.target.closest("a[href]");
    if (!link || link.closest("dialog") || event.button > 1 || !this.#isUnsaved) return;
    event.preventDefault();
    // A browser opens a tab only in direct answer to a click.
    const apart = link.target || event.button || event.ctrlKey || event.metaKey;
    const tab = apart ? open() : window;
    if (apart) tab.document.body.append("Waiting for your changes to be saved…");
    if (await this.whenSaved()) tab.location.assign(link.href);
    else if (apart) tab.close();
  }
}

export function undoableAfter(undoable, { kind, old }) {
  if (SIGNATURES.includes(kind)) return [];
  if (kind === "refer") return undoable;
  return kind === "undo" ? undoable.slice(0, -1) : [...undoable, old];
}

export const labelsOf = (cells) => Object.fromEntries(cells.map((cell) => [cell.id, cell.given]));
