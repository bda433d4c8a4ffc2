import { api, newKey } from "./device.js";
import { find, on } from "./page.js";

/** A save whose answer was lost may be sent again as it is, and is logged once. */
function logs(form, path, bodyOf) {
  const key = newKey();
  on(form, "submit", async () => {
    const { person, stain_lot, note } = Object.fromEntries(new FormData(form));
    const button = form.querySelector("button.primary");
    button.disabled = true;
    try {
      await api(path, bodyOf({ person, stain_lot, note }), { key });
      location.reload();
    } finally {
      button.disabled = false;
    }
  });
}

const check = find("#log-check");
if (check) {
  const { scan, version } = check.dataset;
  logs(check, "/api/quality/checks", (entered) => ({ scan_id: scan, version: Number(version), entered }));
}
logs(find("#new-stain form"), "/api/quality/stain", (entered) => entered);
on(find("#show-new-stain"), "click", () => find("#new-stain").showModal());
on(find("#scan-control"), "click", async ({ target }) => {
  await api("/api/scans", { quality_control: true, target: Number(target.dataset.cells) });
  location.assign("/");
});
