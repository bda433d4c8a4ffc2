// The choices that change how a slide is counted or judged: its smudges, its ranges, and a second film.

import { element, find, on } from "./page.js";

const smudges = find("#smudges");
const ranges = find("#ranges");
let offered;

export function attachCounting(edits) {
  on(smudges, "change", () => {
    edits.change("smudges", { smudges_as_lymphocytes: smudges.checked }, `Smudges as lymphocytes: ${smudges.checked ? "yes" : "no"}`);
  });
  on(ranges, "change", () => {
    // A list takes letters for its own, so the next class's key would choose other ranges.
    ranges.blur();
    edits.change("ranges", { ranges: ranges.value || null }, `Ranges: ${ranges.selectedOptions[0].text}`);
  });
}

export function showCounting(edits, namesakes, locked) {
  const { saved, values } = edits;
  find("#counting").disabled = locked;
  smudges.checked = values.smudges_as_lymphocytes;
  smudges.closest("label").hidden = !smudges.checked && !saved.cells.some((cell) => (values[cell.id] ?? cell.label) === "smudge");
  // The slide's own set is listed even if it has since left the rig file.
  const names = [...new Set([...saved.range_sets, values.ranges ?? saved.range_sets[0]])];
  const isCombined = (scan) => values.combined.some(({ id }) => id === scan.id);
  const scans = [...values.combined, ...namesakes.filter((scan) => !isCombined(scan))];
  // Controls are made anew only when they differ, or a save would take one from under a finger.
  const offer = JSON.stringify([names, values.combined.length, scans.map(({ id }) => id)]);
  if (offer !== offered) {
    ranges.replaceChildren(...names.map((name, at) => new Option(name, at ? name : "")));
    find("#combining").replaceChildren(...scans.map((scan) => combineButton(edits, scan, isCombined(scan))));
  }
  offered = offer;
  ranges.value = values.ranges ?? "";
  ranges.closest("label").hidden = names.length < 2;
}

function combineButton(edits, { id, sequence }, isCombined) {
  const words = isCombined ? `Leave scan ${sequence} out again` : `Combine with scan ${sequence}, a second film`;
  const button = element("button", {}, words);
  on(button, "click", () => {
    const { combined: before } = edits.values;
    const combined = isCombined ? before.filter((scan) => scan.id !== id) : [...before, { id, sequence }];
    edits.add({ kind: isCombined ? "separate" : "combine", words, body: { other: id }, values: { combined }, old: { combined: before } });
  });
  return button;
}
