import { api } from "./device.js";
import { Edits, labelsOf, undoableAfter } from "./edits.js";
import { Gallery } from "./gallery.js";
import { attempt, find, on } from "./page.js";

const MOST_SKIPPED = 300;
const skipped = new Set(JSON.parse(localStorage.getItem("skipped")));

const edits = new Edits({ load, send, show });
const gallery = new Gallery({
  groupOf: (cell) => cell.given ?? (skipped.has(cell.id) ? "skipped" : "worth_labelling"),
  compare: (a, b) => a.rank - b.rank,
  label: (labels) => Boolean(edits.label(labels)),
  undo: () => gallery.select(edits.undo()),
  keys: { x: skip },
  emptyText: "There is nothing to label. Scan a slide first.",
});

async function load() {
  const batch = await api(`/api/teach?${new URLSearchParams([...skipped].map((id) => ["skip", id]))}`);
  const cells = batch.cells.map((cell, rank) => ({ ...cell, rank }));
  return { ...batch, order: [...batch.order, "skipped"], cells, values: labelsOf(cells), undoable: [] };
}

async function send(step, saved, options) {
  const slides = {};
  for (const { id, scan_id } of saved.cells.filter((cell) => cell.id in step.values)) {
    slides[scan_id] ??= { version: saved.versions[scan_id], labels: {} };
    if (step.kind === "labels") slides[scan_id].labels[id] = step.values[id];
  }
  const { versions } = await api(`/api/teach/${step.kind}`, { slides }, options);
  return {
    ...saved,
    versions: { ...saved.versions, ...versions },
    values: { ...saved.values, ...step.values },
    undoable: undoableAfter(saved.undoable, step),
  };
}

/** Skipping says nothing about a cell, so only this browser remembers it. */
function skip(cells) {
  for (const { id } of cells) skipped.add(id);
  localStorage.setItem("skipped", JSON.stringify([...skipped].slice(-MOST_SKIPPED)));
  edits.show();
  return true;
}

function show() {
  const { cells, values } = edits.saved;
  gallery.show(edits.saved, edits);
  find("#tally").textContent = `${cells.filter((cell) => values[cell.id]).length} of ${cells.length} labelled`;
}

on(find("#skip"), "click", () => {
  gallery.focus();
  gallery.act(skip);
});
attempt(() => edits.load());
