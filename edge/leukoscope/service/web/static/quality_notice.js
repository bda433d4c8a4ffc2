// The check falls due with the clock, and may be logged from another tab, so this keeps asking.

import { api } from "./device.js";
import { find, keepDoing } from "./page.js";

const ASK_S = 10;
const notice = find("#quality-notice");
const dialog = notice.closest("dialog");

async function show() {
  const { warning, location_check, verified_at_site } = await api("/api/quality");
  // A signature takes the place of the model's record.
  const unverified = !verified_at_site && !dialog && "The model is unverified at this site.";
  const text = [warning, unverified].filter(Boolean).join(" ");
  if (notice.firstChild.textContent !== text) notice.firstChild.textContent = text;
  notice.classList.toggle("bad", location_check === "failed");
  notice.classList.toggle("warn", location_check !== "failed");
  notice.hidden = !text;
}

// Each view has its own way of saying that the device does not answer.
const keepLast = () => {};
keepDoing(show, () => ASK_S, keepLast);
if (dialog) new MutationObserver(() => dialog.open && show().catch(keepLast)).observe(dialog, { attributeFilter: ["open"] });
