// A slide's result as it is saved: its standing, differential and flags.

import { element, find } from "./page.js";

function measured(measure, digits) {
  if (!measure) return element("td", {}, "");
  const { value, range, mark } = measure;
  const properties = { className: mark ? "marked" : "", title: range ? `Reference ${range.join("–")}` : "" };
  return element("td", properties, mark ? `${mark} ` : "", value.toFixed(digits));
}

function showDifferential(state) {
  const { total, absolute } = state.result;
  const row = (className, ...cells) => element("tr", { className }, ...cells);
  const cell = (text, className = "") => element("td", { className }, text);
  const line = ({ label, title, part_of, cells, percent, interval95, absolute: perLitre }) =>
    row(
      `${percent?.value ? "" : "none"} ${part_of ? "part" : ""}`,
      element("th", { className: "dot", label, title }, title),
      cell(cells ?? ""),
      measured(percent, 1),
      cell(interval95 ? `${Math.floor(interval95[0])}–${Math.ceil(interval95[1])}` : "/100", "faint"),
      absolute ? measured(perLitre, 2) : "",
    );
  const headings = ["Class", "n", "%", "95%", ...(absolute ? ["10⁹/L"] : [])];
  const sums = [cell(total), cell(""), cell(""), absolute ? measured(state.wbc, 2) : ""];
  find("#differential").replaceChildren(
    element("thead", {}, row("", ...headings.map((text) => element("th", {}, text)))),
    element(
      "tbody",
      {},
      ...state.lines.filter(({ cells }) => cells !== null).map(line),
      row("total", element("th", {}, "White cells"), ...sums),
      ...state.lines.filter(({ cells }) => cells === null).map(line),
    ),
  );
}

export function flagItems(state, className) {
  return Object.entries(state.flags).map(([name, meaning]) =>
    element("li", { className: className && name === "Critical value" ? "note critical" : className, title: meaning }, element("b", {}, name), element("span", {}, `: ${meaning}`)),
  );
}

export const filmItems = (state) =>
  state.film.map(({ title, text, mark }) => element("li", { className: mark ? "marked" : "" }, `${title}: ${mark ? `${mark} ` : ""}${text}`));

export function namesakeItems(others) {
  return others.map(({ id, sequence, review, reviewer }) =>
    element(
      "li",
      {},
      element("a", { href: `/scans/${id}`, target: "_blank" }, `Scan ${sequence}`),
      ` has this id too${review === "signed" ? `, signed by ${reviewer}` : ""}.`,
    ),
  );
}

export function showSummary(state) {
  const { result, next_revision: next } = state;
  const signed = result.review === "signed";
  const { referral, countersigned_by } = result;
  const second = countersigned_by ? `, countersigned by ${countersigned_by}` : "";
  const unsigned = next > 1 ? `Changed since revision ${next - 1}: not signed` : "Unreviewed";
  find("#sample").textContent = result.sample_id ?? "No sample id";
  Object.assign(find("#standing"), {
    textContent: signed ? `Signed by ${result.reviewer}${second}, revision ${result.revision}` : unsigned,
    className: `note ${signed ? "good" : next > 1 ? "bad" : "warn"}`,
  });
  find("#cautions").replaceChildren(...state.cautions.map((caution) => element("li", {}, caution)));
  find("#flags").replaceChildren(...flagItems(state, "note bad"));
  find("#referral").textContent = referral ? `Referred by ${referral.by}${referral.note ? `: ${referral.note}` : "."}` : "";
  find("#notes").replaceChildren(...state.notes.map((note) => element("li", {}, note)));
  find("#reported").replaceChildren(...filmItems(state));
  showDifferential(state);
}
