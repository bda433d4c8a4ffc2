// What is true of the slide, and the steps that this stage offers now.

import { find } from "./page.js";

const STATES = {
  unconfirmed: "Not confirmed: retract to change the slide, or focus and confirm.",
  retracted: "Retracted: change the slide, then load.",
  focusing: "Loaded: focus the smear, then confirm.",
  ready: "Confirmed: scans start from the confirmed place.",
};

function describe({ state, slide, steps }) {
  // A move may be about to undo what was last heard.
  if (state === "moving") return "Moving: keep your hands clear.";
  if (steps?.try_z) return "Which way does Z run? Move it, and watch whether the objective nears the slide.";
  if (slide === "unconfirmed" && !steps.confirm) return "Not homed: retract or home first.";
  return STATES[slide] ?? "";
}

export function showSlide(status) {
  find("#slide").textContent = describe(status);
  for (const button of document.querySelectorAll("[data-step]")) {
    const allowed = status.steps?.[button.dataset.step];
    Object.assign(button, { hidden: allowed === undefined, disabled: !allowed });
  }
}
