// The steps that bear a name: signing, countersigning and referring.

import { complain, element, find, on } from "./page.js";
import { filmItems, flagItems, namesakeItems } from "./summary.js";

const signForm = find("#sign-dialog form");
const referForm = find("#refer-dialog form");

export class Signing {
  #edits;
  #owner;
  #step;

  /** The owner has `findNamesakes()`, `askForSampleId()`, and `signs()`, which hears of a signature. */
  constructor(edits, owner) {
    this.#edits = edits;
    this.#owner = owner;
    on(find("#show-sign"), "click", () => this.offer("sign"));
    on(find("#show-countersign"), "click", () => this.offer("countersign"));
    on(find("#show-refer"), "click", () => this.#offerToRefer());
    on(signForm, "submit", () => this.#sign());
    on(referForm, "submit", () => this.#refer());
  }

  get isUnderWay() {
    return this.#edits.has("sign") || this.#edits.has("countersign");
  }

  async offer(kind) {
    const edits = this.#edits;
    find("#comment").blur();
    // The dialog must show what will be signed, and keys may be pressed while it is being prepared.
    let state, namesakes;
    while (true) {
      if (!(await edits.whenSaved())) return;
      if (state === edits.saved) break;
      state = edits.saved;
      namesakes = await this.#owner.findNamesakes();
    }
    if (find("dialog[open]")) return;
    if (!state.result.sample_id && !state.result.quality_control) return this.#owner.askForSampleId();
    const obstacle = () => edits.saved[kind === "sign" ? "obstacle" : "obstacle_to_countersigning"];
    const cause = obstacle();
    if (cause) return complain(`This cannot be ${kind}ed: ${cause}.`, () => obstacle() === cause);
    const isCombined = ({ id }) => state.values.combined.some((scan) => scan.id === id);
    this.#show(kind, state, kind === "sign" ? namesakes.filter((scan) => !isCombined(scan)) : []);
  }

  #show(kind, state, namesakes) {
    const { sample_id, total, reclassified, reviewer } = state.result;
    for (const named of signForm.querySelectorAll("h2, .primary")) named.textContent = kind === "sign" ? "Sign" : "Countersign";
    find("#signing").textContent =
      `${sample_id}, revision ${state.next_revision}: ${total} white cells, ${reclassified} reclassified.` +
      (kind === "sign" ? "" : ` Unchanged since ${reviewer} signed it.`);
    find("#signing-flags").replaceChildren(...flagItems(state, ""));
    find("#signing-film").replaceChildren(...state.notes.map((note) => element("li", {}, note)), ...filmItems(state));
    Object.assign(find("#signing-beside"), { hidden: !namesakes.length, disabled: !namesakes.length });
    find("#signing-beside ul").replaceChildren(...namesakeItems(namesakes));
    this.#step = { kind, beside: namesakes.map((other) => other.sequence) };
    signForm.reset();
    find("#sign-dialog").showModal();
    signForm.elements.reviewer.focus();
  }

  #sign() {
    const { kind, beside } = this.#step;
    const reviewer = signForm.elements.reviewer.value;
    find("#sign-dialog").close();
    this.#owner.signs();
    this.#edits.add({ kind, words: `Signature of ${reviewer}`, body: { reviewer, beside } });
  }

  async #offerToRefer() {
    if (!(await this.#edits.whenSaved()) || find("dialog[open]")) return;
    const stands = Boolean(this.#edits.saved.result.referral);
    referForm.reset();
    referForm.elements.note.disabled = referForm.elements.note.closest("label").hidden = stands;
    referForm.querySelector("h2").textContent = stands ? "Withdraw the referral" : "Refer for a second opinion";
    referForm.querySelector(".primary").textContent = stands ? "Withdraw" : "Refer";
    find("#refer-dialog").showModal();
  }

  #refer() {
    const { note, referrer } = referForm.elements;
    find("#refer-dialog").close();
    const words = note.disabled ? "Withdrawal of the referral" : `Referral: ${note.value}`;
    this.#edits.add({ kind: "refer", words, body: { reviewer: referrer.value, note: note.disabled ? null : note.value } });
  }
}
