// What every view shares. Text reaches the page only through `element` and `textContent`, never as markup.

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

export function complain(message) {
  const alert = find("#alert");
  alert.firstChild.textContent = message;
  alert.hidden = false;
  // An open dialog covers everything outside itself.
  (find("dialog[open]") ?? document.body).append(alert);
}

export const dismiss = () => (find("#alert").hidden = true);

/** Do something, and show whatever goes wrong. */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    complain(error.message);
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
for (const button of document.querySelectorAll("[data-close]")) {
  on(button, "click", () => button.closest("dialog").close());
}
