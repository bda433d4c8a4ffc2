// The comment box. What is typed there stays until the device has it, whatever else fails or is refused.

export class Comment {
  #box;
  #edits;
  #typed = false;
  #lastSaved = "";

  constructor(box) {
    this.#box = box;
  }

  attach(edits) {
    this.#edits = edits;
    this.#box.addEventListener("input", () => {
      this.#typed = true;
      edits.show();
    });
    this.#box.addEventListener("blur", () => this.save());
  }

  isUnsaved() {
    return this.#typed && this.#text !== this.#edits.saved.values.comment;
  }

  save() {
    if (this.#typed && !this.#box.readOnly) this.#edits.change("comment", { comment: this.#text }, `Comment: ${this.#text}`);
  }

  /** Follow the edits again, for an undo, unless the box holds more than they do. */
  release() {
    if (this.#text === this.#edits.values.comment) this.#typed = false;
  }

  /** The slide was loaded afresh. Text of ours that is kept must not silently replace somebody else's. */
  rebase(theirs) {
    if (this.#typed && theirs !== this.#lastSaved && !this.#text.includes(theirs)) this.#box.value = `${theirs}\n${this.#text}`;
  }

  show(locked) {
    const { saved, values } = this.#edits;
    this.#lastSaved = saved.values.comment;
    if (!this.isUnsaved() && !("comment" in this.#edits.unsaved)) this.#typed = false;
    if (!this.#typed && this.#text !== values.comment) this.#box.value = values.comment;
    this.#box.readOnly = locked;
  }

  get #text() {
    return this.#box.value.trim();
  }
}
