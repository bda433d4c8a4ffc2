// Edits go to the device one after another, each naming the version that it was made on.

import { complain } from "./page.js";

export class Steps {
  #waiting = [];
  #settle;
  #recover;
  /** Resolves when nothing is left to send: to true unless a step was refused. */
  done = Promise.resolve(true);

  /** `settle()` is called once all are saved, and `recover()` fetches the truth after a refusal. */
  constructor(settle, recover) {
    this.#settle = settle;
    this.#recover = recover;
    addEventListener("beforeunload", (event) => this.busy && event.preventDefault());
  }

  get busy() {
    return this.#waiting.length > 0;
  }

  add(step) {
    if (this.#waiting.push(step) === 1) this.done = this.#work();
    return this.done;
  }

  async #work() {
    let saved = true;
    try {
      for (; this.busy; this.#waiting.shift()) await this.#waiting[0]();
    } catch (error) {
      saved = false;
      await this.#recover().catch(() => {});
      // Later steps were made on a picture that has turned out wrong.
      const lost = this.#waiting.splice(0).length - 1;
      complain(lost ? `${error.message} (later changes not saved: ${lost})` : error.message);
    }
    this.#settle();
    return saved;
  }
}
