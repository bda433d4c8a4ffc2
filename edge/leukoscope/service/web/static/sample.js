// The fields that describe a sample, in whichever form they stand.

import "./keys.js";

/** A typed number or null. A number input would read "7,5" as 75 in some locales. */
export function decimal(input, name) {
  const text = input.value.trim();
  if (!text) return null;
  if (!/^\d*[.,]?\d+$/.test(text)) throw new Error(`${name} must be a number, not “${text}”.`);
  return Number(text.replace(",", "."));
}

export const sampleOf = ({ elements }) => ({
  sample_id: elements.sample_id.value.trim() || null,
  target: Number(elements.target?.value) || null,
  wbc_10e9_per_l: decimal(elements.wbc, "The WBC"),
  wbc_includes_erythroblasts: elements.includes.checked,
});

export function takeSampleId({ elements }, text) {
  elements.sample_id.value = text;
  elements.wbc.focus();
  elements.wbc.select();
}

// A barcode reader ends the id with Enter, and the WBC is still to come.
for (const input of document.querySelectorAll("[name=sample_id]")) {
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    takeSampleId(input.form, input.value);
  });
}
