// What a reviewer reports of red cells, platelets and parasites.

import { find, on } from "./page.js";
import { decimal } from "./sample.js";

const form = find("#platelets");
const gradeButtons = [...document.querySelectorAll("[data-finding]")];
const number = (value) => value.toLocaleString("en");
let shownRbc;

export function attachFindings(edits) {
  for (const button of gradeButtons) {
    const { finding, grade } = button.dataset;
    on(button, "click", () => {
      const wanted = edits.values[finding] === grade ? null : grade;
      edits.change("grades", { [finding]: wanted }, `${button.closest("[role=group]").ariaLabel}: ${wanted ?? "none"}`);
    });
  }
  on(form, "submit", () => {
    const accepted = !edits.values.platelets_accepted;
    const rbc = accepted ? decimal(form.elements.rbc, "The red-cell count") : edits.values.rbc_10e12_per_l;
    const words = `Platelet estimate ${accepted ? "accepted" : "withdrawn"}`;
    edits.change("platelets", { platelets_accepted: accepted, rbc_10e12_per_l: rbc }, words);
  });
}

export function showFindings({ saved, values }, locked) {
  const { platelet_offer: offer, result: { film } } = saved;
  const accepted = values.platelets_accepted;
  for (const button of gradeButtons) button.ariaPressed = values[button.dataset.finding] === button.dataset.grade;
  find("#findings").disabled = locked;
  find("#film-count").textContent = film?.fields
    ? `The device counted ${number(film.platelets)} platelets and ${number(film.platelet_clumps)} clumps among ${number(film.red_cells)} red cells.`
    : "The device counted no red cells on this slide.";
  find("#too-few").hidden = Boolean(offer);
  form.hidden = !offer;
  if (!offer) return;
  const atLeast = offer.lower_bound ? "at least " : "";
  const perLitre = saved.values.platelets_accepted && offer.platelets_10e9_per_l !== null ? `, or ${atLeast}${offer.platelets_10e9_per_l} ×10⁹/L` : "";
  Object.assign(find("#estimate"), {
    textContent: `${atLeast}${offer.per_1000_red_cells.toFixed(1)} per 1,000 red cells${perLitre}. ${saved.values.platelets_accepted ? "Accepted." : "Not reported yet."}`,
    className: `note sentence ${saved.values.platelets_accepted ? "good" : "warn"}`,
  });
  // What is being typed stays until a saved value replaces it.
  const rbc = (accepted ? values : saved.values).rbc_10e12_per_l;
  if (accepted || rbc !== shownRbc) form.elements.rbc.value = rbc ?? "";
  shownRbc = saved.values.rbc_10e12_per_l;
  form.elements.rbc.disabled = accepted;
  Object.assign(form.querySelector("button"), { textContent: accepted ? "Withdraw" : "Accept", className: accepted ? "" : "primary" });
}
