// The results that have yet to reach the LIS.

import { deliveryNote, follow } from "./delivery.js";
import { element, find } from "./page.js";

follow("/api/lis", (entries, look) => {
  const row = (entry) =>
    element(
      "tr",
      {},
      element("td", {}, element("a", { href: `/scans/${entry.id}` }, entry.sample_id)),
      element("td", { className: "number" }, entry.revision),
      element("td", {}, deliveryNote(entry.id, entry, look)),
    );
  find("tbody").replaceChildren(...entries.map(row));
  find("table").hidden = !entries.length;
  find(".empty").hidden = entries.length > 0;
});
