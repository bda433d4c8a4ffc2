import { Comment } from "./comment.js";
import { attachCounting, showCounting } from "./counting.js";
import { api } from "./device.js";
import { Edits, labelsOf } from "./edits.js";
import { Film, toggleFilm } from "./film.js";
import { attachFindings, showFindings } from "./findings.js";
import { Gallery } from "./gallery.js";
import { isCommand, onKey } from "./keys.js";
import { attempt, complain, find, on, title } from "./page.js";
import { pane, showPane } from "./panes.js";
import { sampleOf } from "./sample.js";
import { Signing } from "./signing.js";
import { namesakeItems, showSummary } from "./summary.js";

const { scan } = find("main").dataset;
const path = `/api/scans/${scan}`;
const sampleForm = find("#sample-dialog form");

/** What each kind of change sends, given its own values and the details as they will then stand. */
const BODIES = {
  labels: (labels) => ({ labels }),
  grades: (grades) => ({ grades }),
  comment: ({ comment }) => ({ comment }),
  ranges: ({ ranges }) => ({ name: ranges }),
  smudges: ({ smudges_as_lymphocytes }) => ({ as_lymphocytes: smudges_as_lymphocytes }),
  platelets: (_, { platelets_accepted, rbc_10e12_per_l }) => ({ accepted: platelets_accepted, rbc_10e12_per_l }),
  sample: (_, { sample_id, wbc_10e9_per_l, wbc_includes_erythroblasts }) => ({
    sample: { sample_id, wbc_10e9_per_l, wbc_includes_erythroblasts },
  }),
};

let amending = false;
let summarised = null;
let namesakes = [];

const comment = new Comment(find("#comment"));
const edits = new Edits({ load, send, show, draft: comment });
const label = (labels) => mayChange() && Boolean(edits.label(labels));
const gallery = new Gallery({
  groupOf: (cell) => cell.given ?? cell.label,
  compare: (a, b) => a.confidence - b.confidence,
  label,
  undo,
  giveOnFilm: (name) => film.give(name),
  emptyText: "No cells were found on this slide.",
});
const film = new Film(scan, gallery, { label, mayChange, add });
const signing = new Signing(edits, { findNamesakes, askForSampleId, signs: () => (amending = false) });

const withValues = (state) => ({ ...state, values: { ...labelsOf(state.cells), ...state.details } });
const isSigned = () => edits.saved.result.review === "signed";
const isLocked = () => signing.isUnderWay || (isSigned() && !amending);

async function load() {
  const state = withValues(await api(path));
  comment.rebase(state.values.comment);
  amending = false;
  return state;
}

async function send({ kind, values, body }, saved, options) {
  const content = body ?? BODIES[kind]?.(values, { ...saved.details, ...values });
  return withValues(await api(`${path}/${kind}`, { version: saved.version, ...content }, options));
}

function show() {
  const state = edits.saved;
  if (state !== summarised) showSummary(state);
  if (state.result.sample_id !== summarised?.result.sample_id) attempt(findNamesakes);
  summarised = state;
  gallery.show(state, edits);
  film.redraw();
  comment.show(isLocked());
  showFindings(edits, isLocked());
  showCounting(edits, namesakes, isLocked());
  showClosing(state);
  for (const button of [find("#show-sample"), ...find("#palette").children]) button.disabled = isLocked();
}

function showClosing({ result, obstacle, obstacle_to_countersigning, next_revision: next }) {
  const closed = isSigned() && !amending;
  const action = next > 1 ? `Sign revision ${next}` : "Sign";
  Object.assign(find("#show-sign"), { textContent: action, disabled: signing.isUnderWay, hidden: closed || result.quality_control });
  Object.assign(find("#show-countersign"), { disabled: signing.isUnderWay, hidden: !closed || obstacle_to_countersigning });
  Object.assign(find("#show-refer"), { textContent: result.referral ? "Withdraw referral" : "Refer", hidden: result.quality_control });
  find("#amend").hidden = !closed;
  find("#next").hidden = !closed && !result.referral;
  find("#obstacle").textContent = isSigned() ? (closed ? "" : "A change starts a new revision.") : obstacle;
}

async function findNamesakes() {
  namesakes = await api(`${path}/namesakes`);
  find("#namesakes").replaceChildren(...namesakeItems(namesakes));
  showCounting(edits, namesakes, isLocked());
  return namesakes;
}

function mayChange() {
  if (signing.isUnderWay) complain("This slide is being signed.", () => signing.isUnderWay);
  else if (isLocked()) complain("This slide is signed. Press Amend to change it.", isLocked);
  return !isLocked();
}

/** The device gives the cell its id, so there is nothing to lay over what is saved. */
function add({ field, x_px, y_px }, name) {
  const body = { field: field.number, x_px, y_px, label: name };
  return edits.add({ kind: "add", words: `${title(name)}: a missed cell`, body, values: {}, old: {} });
}

function undo() {
  if (!edits.undoable.length || !mayChange()) return;
  if ("comment" in edits.undoable.at(-1)) comment.release();
  gallery.select(edits.undo());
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

function askForSampleId() {
  editSample();
  complain("This slide has no sample id. Give one before you sign.", () => !sampleForm.elements.sample_id.value);
}

async function saveSample() {
  const { target, ...sample } = sampleOf(sampleForm);
  edits.change("sample", sample, `Sample id: ${sample.sample_id ?? "none"}; WBC: ${sample.wbc_10e9_per_l ?? "none"}`);
  if (await edits.whenSaved()) find("#sample-dialog").close();
}

comment.attach(edits);
attachFindings(edits);
attachCounting(edits);
await attempt(() => edits.load());
if (location.hash === "#film") showPane("film");
on(find("#show-sample"), "click", editSample);
on(sampleForm, "submit", saveSample);
on(find("#amend"), "click", () => {
  amending = true;
  edits.show();
  gallery.focus();
});
onKey((event) => {
  const letter = !isCommand(event) && event.key.toLowerCase();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) attempt(() => signing.offer("sign"));
  else if (event.key === "Escape" && event.target === find("#comment")) pane() === "cells" ? gallery.focus() : event.target.blur();
  else if (letter === "c") mayChange() && writeComment();
  else if (letter === "f") toggleFilm();
  else if (letter === "x" && !find("#next").hidden) find("#next").click();
  else return false;
  return true;
});
