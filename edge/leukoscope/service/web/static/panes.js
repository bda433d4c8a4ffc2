// The tabs of the bench. `main` names the pane in front, and bench.css shows what belongs to it.

import { find, on } from "./page.js";

const main = find("main");
const tabs = [...document.querySelectorAll("[data-tab]")];
const listeners = [];

export const pane = () => main.dataset.pane;
export const onPane = (listener) => listeners.push(listener);

export function showPane(name) {
  main.dataset.pane = name;
  for (const tab of tabs) tab.ariaSelected = tab.dataset.tab === name;
  if (name === "cells") find("#gallery").focus({ preventScroll: true });
  for (const listener of listeners) listener(name);
}

for (const tab of tabs) on(tab, "click", () => showPane(tab.dataset.tab));
// A wide window has the summary beside every pane, and no tab for it.
addEventListener("resize", () => find("[aria-selected=true][data-tab]").checkVisibility() || showPane("cells"));
