import { Gallery } from "./gallery.js";
import { api, find, reviewer } from "./page.js";
import { Steps } from "./steps.js";

const batch = await api("/api/teach");
const ranks = new Map(batch.cells.map((cell, rank) => [cell.id, rank]));
// For each labelling that can be undone, the scans that it changed.
const made = [];

const steps = new Steps(show, async () => {
  made.length = 0;
  for (const scan of Object.keys(batch.versions)) absorb(scan, await api(`/api/scans/${scan}`));
});
const gallery = new Gallery({
  groupOf: (cell) => cell.given ?? "worth_labelling",
  compare: (a, b) => ranks.get(a.id) - ranks.get(b.id),
  label: (cells) => steps.add(() => label(cells)),
  undo: () => steps.add(undo),
  emptyText: "There is nothing to label. Scan a slide first.",
});

function absorb(scan, review) {
  const given = new Map(review.cells.map((cell) => [cell.id, cell.given]));
  for (const cell of batch.cells) if (given.has(cell.id)) cell.given = given.get(cell.id);
  batch.versions[scan] = review.version;
}

/** Say whether the step changed anything. */
async function post(scan, step, body) {
  const version = batch.versions[scan];
  absorb(scan, await api(`/api/scans/${scan}/${step}`, { version, reviewer: reviewer(), ...body }));
  return batch.versions[scan] !== version;
}

async function label(cells) {
  const changed = [];
  for (const scan of new Set(cells.map((cell) => cell.scan_id))) {
    const own = cells.filter((cell) => cell.scan_id === scan).map((cell) => [cell.id, cell.given]);
    if (await post(scan, "labels", { labels: Object.fromEntries(own) })) changed.push(scan);
  }
  if (changed.length) made.push(changed);
}

async function undo() {
  for (const scan of made.pop() ?? []) await post(scan, "undo", {});
}

function show() {
  gallery.show(batch);
  find("#undo").disabled = !made.length;
  find("#tally").textContent = `${batch.cells.filter((cell) => cell.given).length} of ${batch.cells.length} labelled`;
}

show();
