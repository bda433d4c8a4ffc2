// Whether a result has reached the LIS, and the two things to do about one that is held.

import { api } from "./device.js";
import { element, find, keepDoing, on } from "./page.js";

const LOOK_S = 2;

/** Show what a path answers, for as long as the tab is open. An unchanged answer leaves the buttons in place. */
export function follow(path, show) {
  let shown;
  async function look() {
    const answer = await api(path);
    if (JSON.stringify(answer) !== shown) show(answer, look);
    shown = JSON.stringify(answer);
  }
  // The next look makes up for one that fails.
  keepDoing(look, () => LOOK_S, () => {});
}

export function deliveryNote(scanId, { state, words, tone, detail, when }, look) {
  const note = element("div", { className: `note ${tone}` }, element("b", {}, words), `${when ? `, ${when}` : ""}. ${detail}`);
  const button = (name, action, question) => {
    const made = element("button", {}, name);
    on(made, "click", async () => {
      if (question && !confirm(question)) return;
      made.disabled = true;
      try {
        await api(`/api/scans/${scanId}/delivery/${action}`, {});
      } finally {
        made.disabled = false;
      }
      await look();
    });
    return made;
  };
  if (state === "held") {
    const dismiss = button("Dismiss", "dismiss", "Stop trying to send this result? Do so only if the LIS has it, or should not.");
    note.append(element("div", { className: "actions" }, dismiss, button("Send again", "send")));
  }
  return note;
}

const box = find("#delivery");
if (box) {
  const scanId = box.dataset.delivery;
  follow(`/api/scans/${scanId}/delivery`, (answer, look) => box.replaceChildren(deliveryNote(scanId, answer, look)));
}
