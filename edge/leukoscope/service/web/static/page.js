// What every view shares. Text reaches the page only through `element` and `textContent`, never as markup.

const CAUSE_CHECK_MS = 200;
let causeWatch = null;

export const find = (selector) => document.querySelector(selector);
export const title = (label) => label[0].toUpperCase() + label.slice(1).replaceAll("_", " ");
export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

export function element(tag, properties, ...children) {
  const { label, ...rest } = properties;
  const made = Object.assign(document.createElement(tag), rest);
  if (label) made.dataset.label = label;
  made.append(...children);
  return made;
}

export function setAttributes(target, attributes) {
  for (const [name, value] of Object.entries(attributes)) target.setAttribute(name, value);
  return target;
}

export const shape = (tag, attributes) =>
  setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);

/** Show a banner. It goes at the next action, or as soon as `holds()` says that its cause has gone. */
export function complain(message, holds) {
  const alert = find("#alert");
  alert.firstChild.textContent = message;
  alert.hidden = false;
  // An open dialog covers everything outside itself.
  (find("dialog[open]") ?? document.body).append(alert);
  clearInterval(causeWatch);
  causeWatch = holds && setInterval(() => holds() || dismiss(), CAUSE_CHECK_MS);
}

export function dismiss() {
  clearInterval(causeWatch);
  causeWatch = null;
  find("#alert").hidden = true;
}

/** Run a key's action, and clear the banner before it unless its cause is being watched. */
export function afresh(action) {
  const { firstChild: words } = find("#alert");
  const before = words.firstChild;
  const acted = action();
  if (acted && !causeWatch && words.firstChild === before) dismiss();
  return acted;
}

/** An error whose banner goes once `holds()` is false. */
export const passingError = (message, holds) => Object.assign(new Error(message), { holds });

/** Do something, and show whatever goes wrong. */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    complain(error.message, error.holds);
  }
}

/** Listen for an event in place of the browser. */
export function on(target, type, action) {
  target.addEventListener(type, (event) => {
    event.preventDefault();
    dismiss();
    attempt(() => action(event));
  });
}

export async function keepDoing(work, seconds, failed) {
  for (;;) {
    if (!document.hidden) await work().catch(failed);
    await pause(seconds());
  }
}

for (const button of document.querySelectorAll("#alert button")) on(button, "click", dismiss);
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("close", () => dialog.contains(find("#alert")) && dismiss());
}
for (const button of document.querySelectorAll("[data-close]")) {
  on(button, "click", () => button.closest("dialog").close());
}
