// The dialog that counts saved fields. Closing it cancels the count, and forgets what was chosen.

import { api, newKey } from "./device.js";
import { attempt, find, on } from "./page.js";
import { decimal, sampleOf } from "./sample.js";

const dialog = find("#upload");
const form = find("#upload form");
let running = null;

function formData() {
  const { files } = form.elements.fields;
  const { maxFiles, maxBytes } = form.dataset;
  if (files.length > maxFiles || [...files].reduce((sum, file) => sum + file.size, 0) > maxBytes) {
    throw new Error(`Choose at most ${maxFiles} files, of ${maxBytes / 1e6} MB in all.`);
  }
  const data = new FormData();
  data.set("sample", JSON.stringify(sampleOf(form)));
  data.set("um_per_px", decimal(form.elements.scale, "The scale") ?? "");
  for (const file of files) data.append("fields", file);
  return data;
}

function setRunning(upload) {
  running = upload;
  form.querySelector("progress").hidden = !upload;
  for (const control of form.querySelectorAll("input, .primary")) control.disabled = Boolean(upload);
}

async function count() {
  const data = formData();
  const upload = { path: `/api/uploads/${newKey()}`, sending: new AbortController() };
  const { signal } = upload.sending;
  setRunning(upload);
  try {
    await api(upload.path, data, { signal });
    upload.mayBeStored = true;
    const { id } = await api(`${upload.path}/keep`, {}, { signal });
    location.assign(`/scans/${id}`);
  } catch (error) {
    if (signal.aborted) return;
    setRunning(null);
    throw error;
  }
}

async function cancel() {
  const upload = running;
  setRunning(null);
  if (!upload) return;
  upload.sending.abort();
  const { id } = await api(`${upload.path}/cancel`, {}).catch((error) => {
    if (upload.mayBeStored) throw new Error(`The count may have been stored, so look under Slides: ${error.message}.`);
    return {};
  });
  if (id) throw new Error("The count was stored before it could be cancelled. It is under Slides.");
}

on(find("#show-upload"), "click", () => {
  form.reset();
  dialog.showModal();
});
on(form, "submit", count);
dialog.addEventListener("close", () => attempt(cancel));
