import { api, find, on } from "./page.js";

on(find("#login"), "submit", async ({ target: { elements } }) => {
  await api("/api/login", { name: elements.user.value, password: elements.password.value });
  location.reload();
});
