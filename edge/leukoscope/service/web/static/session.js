// A tab shows its content only while the user it was opened for is the one logged in.

import { api, user } from "./device.js";
import { element, find, keepDoing, on } from "./page.js";

const CHECK_S = 5;
const tabs = new BroadcastChannel("session");

/** A view with edits sets `isUnsaved`. They then outlive the session, out of sight. */
export const work = { isUnsaved: () => false };
let cover = null;

async function check() {
  try {
    await api("/api/session");
    cover?.lift();
  } catch (error) {
    if (error.status === 401) end();
  }
}

function end() {
  if (work.isUnsaved()) cover ??= coverUp();
  else leave();
}

/** Reloading brings the login form, and after it this same view. */
function leave() {
  work.isUnsaved = () => false;
  document.documentElement.hidden = true;
  location.reload();
}

function coverUp() {
  const login = element("a", { className: "button primary", href: "/", target: "_blank" }, "Log in");
  const words = user ? `Log in again as ${user} to save them.` : "They were made before the page needed a login.";
  const dialog = element(
    "dialog",
    { id: "logged-out", closedBy: "none" },
    element("h2", { tabIndex: -1, autofocus: true }, "The session has ended"),
    element("p", { className: "note warn" }, `This tab has unsaved changes. ${words}`),
    element("div", { className: "actions" }, element("button", { onclick: leave }, "Discard them"), user ? login : ""),
  );
  const { title } = document;
  document.title = "Leukoscope";
  dialog.onclose = () => dialog.isConnected && dialog.showModal();
  document.body.append(dialog);
  dialog.showModal();
  find("main").hidden = true;
  return {
    lift() {
      cover = null;
      document.title = title;
      find("main").hidden = false;
      document.body.append(find("#alert"));
      dialog.remove();
    },
  };
}

/** Have the browser's other tabs look at once. */
export const tellOtherTabs = () => tabs.postMessage(null);

if (user !== undefined) {
  let checking = null;
  const checkOnce = () => (checking ??= check().finally(() => (checking = null)));
  tabs.onmessage = check;
  addEventListener("session-doubted", checkOnce);
  addEventListener("visibilitychange", () => document.hidden || checkOnce());
  keepDoing(checkOnce, () => CHECK_S);
}
if (find("#log-out")) {
  on(find("#log-out"), "click", async () => {
    if (work.isUnsaved() && !confirm("Some changes are not saved. Log out and lose them?")) return;
    await api("/api/logout", {});
    tellOtherTabs();
    leave();
  });
}
// Back must not bring a page from memory, with its chosen files or a session that has ended.
addEventListener("pageshow", (event) => event.persisted && leave());
