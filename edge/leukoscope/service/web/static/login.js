import { api } from "./device.js";
import { find, on } from "./page.js";
import { tellOtherTabs } from "./session.js";

on(find("#login"), "submit", async ({ target: form }) => {
  await api("/api/login", { name: form.elements.user.value, password: form.elements.password.value });
  tellOtherTabs();
  // If the address is a download, this page stays on the screen after the reload.
  form.remove();
  find("#logged-in").hidden = false;
  location.reload();
});
