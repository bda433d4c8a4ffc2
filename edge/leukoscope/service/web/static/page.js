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

/** GET, or POST if there is a body. A refusal throws an error whose message is for the user. */
export async function request(path, body) {
  const options = body && {
    method: "POST",
    headers: { "X-Leukoscope": "1" },
    body: body instanceof FormData ? body : JSON.stringify(body),
  };
  const response = await fetch(path, options).catch(() => {
    throw new Error("The device does not answer.");
  });
  if (response.ok) return response;
  // Reloading brings the login form, and after it this same page.
  if (response.status === 401 && !find("#login")) location.reload();
  const refusal = await response.json().catch(() => ({ error: response.statusText }));
  throw new Error(refusal.error);
}

export const api = async (path, body) => (await request(path, body)).json();

/** Listen for an event in place of the browser, and show whatever goes wrong. */
export function on(target, type, action) {
  target.addEventListener(type, async (event) => {
    event.preventDefault();
    dismiss();
    try {
      await action(event);
    } catch (error) {
      complain(error.message);
    }
  });
}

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

/** The name that edits are made under: the account's, or else the last one signed with in this tab. */
export const reviewer = () => document.body.dataset.user || sessionStorage.getItem("reviewer");

on(find("#alert button"), "click", dismiss);
for (const button of document.querySelectorAll("[data-close]")) {
  on(button, "click", () => button.closest("dialog").close());
}
if (find("#log-out")) on(find("#log-out"), "click", () => api("/api/logout", {}).then(() => location.reload()));
