import { Comment } from "./comment.js";
import { api } from "./device.js";
import { Edits, labelsOf } from "./edits.js";
import { Gallery } from "./gallery.js";
import { isCommand, onKey } from "./keys.js";
import { attempt, complain, find, on } from "./page.js";
import { showPane } from "./panes.js";
import { sampleOf } from "./sample.js";
import { flagItems, namesakeItems, showSummary } from "./summary.js";

const path = `/api/scans/${find("main").dataset.scan}`;
const sampleForm = find("#sample-dialog form");
const signForm = find("#sign-dialog form");

let amending = false;
let summarised = null;
let beside = [];

const comment = new Comment(find("#comment"));
const edits = new Edits({ load, send, show, draft: comment });
const gallery = new Gallery({
  groupOf: (cell) => cell.given ?? cell.label,
  compare: (a, b) => a.confidence - b.confidence,
  label: (labels) => mayChange() && Boolean(edits.label(labels)),
  undo,
  emptyText: "No cells were found on this slide.",
});

const withValues = (state) => ({ ...state, values: { ...labelsOf(state.cells), ...state.details } });
const isSigned = () => edits.saved.result.review === "signed";
const isLocked = () => edits.has("sign") || (isSigned() && !amending);

async function load() {
  const state = withValues(await api(path));
  comment.rebase(state.values.comment);
  amending = false;
  return state;
}

async function send({ kind, values, signature }, saved, options) {
  const { comment: text, ...sample } = { ...saved.details, ...values };
  const body = { labels: { labels: values }, comment: { comment: text }, sample: { sample }, sign: signature }[kind];
  return withValues(await api(`${path}/${kind}`, { version: saved.version, ...body }, options));
}

function show() {
  const state = edits.saved;
  const { obstacle, next_revision: next } = state;
  if (state !== summarised) showSummary(state);
  if (state.result.sample_id !== summarised?.result.sample_id) attempt(findNamesakes);
  summarised = state;
  gallery.show(state, edits);
  comment.show(isLocked());
  const closed = isSigned() && !amending;
  const action = next > 1 ? `Sign revision ${next}` : "Sign";
  Object.assign(find("#show-sign"), { textContent: action, disabled: edits.has("sign"), hidden: closed });
  find("#amend").hidden = find("#next").hidden = !closed;
  find("#obstacle").textContent = isSigned() ? "A further change starts a new revision." : obstacle;
  for (const button of [find("#show-sample"), ...find("#palette").children]) button.disabled = isLocked();
}

async function findNamesakes() {
  const others = await api(`${path}/namesakes`);
  find("#namesakes").replaceChildren(...namesakeItems(others));
  return others;
}

function mayChange() {
  if (edits.has("sign")) complain("This slide is being signed.", () => edits.has("sign"));
  else if (isLocked()) complain("This slide is signed. Press Amend to change it.", isLocked);
  return !isLocked();
}

function undo() {
  if (!edits.undoable.length || !mayChange()) return;
  if ("comment" in edits.undoable.at(-1)) comment.release();
  gallery.select(edits.undo());
}

async function offerToSign() {
  gallery.focus();
  // The dialog must show what will be signed, and keys may be pressed while it is being prepared.
  let state, namesakes;
  while (true) {
    if (!(await edits.whenSaved())) return;
    if (state === edits.saved) break;
    state = edits.saved;
    namesakes = await findNamesakes();
  }
  if (state.obstacle) return complain(`This cannot be signed: ${state.obstacle}.`, () => edits.saved.obstacle === state.obstacle);
  if (find("dialog[open]")) return;
  const { sample_id, total, reclassified } = state.result;
  find("#signing").textContent =
    `${sample_id}, revision ${state.next_revision}: ${total} white cells, ${reclassified} reclassified.`;
  find("#signing-flags").replaceChildren(...flagItems(state, ""));
  Object.assign(find("#signing-beside"), { hidden: !namesakes.length, disabled: !namesakes.length });
  find("#signing-beside ul").replaceChildren(...namesakeItems(namesakes));
  signForm.reset();
  beside = namesakes.map((other) => other.sequence);
  find("#sign-dialog").showModal();
  signForm.elements.reviewer.focus();
}

function sign() {
  const reviewer = signForm.elements.reviewer.value;
  find("#sign-dialog").close();
  amending = false;
  edits.add({ kind: "sign", words: `Signature of ${reviewer}`, signature: { reviewer, beside } });
}

function writeComment() {
  if (!find("#comment").checkVisibility()) showPane("summary");
  find("#comment").focus();
}

function editSample() {
  const { sample_id, wbc, includes } = sampleForm.elements;
  const { values } = edits;
  sample_id.value = values.sample_id ?? "";
  wbc.value = values.wbc_10e9_per_l ?? "";
  includes.checked = values.wbc_includes_erythroblasts;
  find("#sample-dialog").showModal();
  sample_id.select();
}

async function saveSample() {
  const { target, ...sample } = sampleOf(sampleForm);
  edits.change("sample", sample, `Sample id: ${sample.sample_id ?? "none"}; WBC: ${sample.wbc_10e9_per_l ?? "none"}`);
  if (await edits.whenSaved()) find("#sample-dialog").close();
}

comment.attach(edits);
await attempt(() => edits.load());
on(find("#show-sign"), "click", offerToSign);
on(signForm, "submit", sign);
on(find("#show-sample"), "click", editSample);
on(sampleForm, "submit", saveSample);
on(find("#amend"), "click", () => {
  amending = true;
  edits.show();
  gallery.focus();
});
onKey((event) => {
  const control = event.ctrlKey || event.metaKey;
  const letter = !isCommand(event) && event.key.toLowerCase();
  if (event.key === "Enter" && control) attempt(offerToSign);
  else if (event.key === "Escape" && event.target === find("#comment")) gallery.focus();
  else if (letter === "c") mayChange() && writeComment();
  else if (letter === "x" && !find("#next").hidden) find("#next").click();
  else return false;
  return true;
});
