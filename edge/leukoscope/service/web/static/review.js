import { Gallery, isTyping } from "./gallery.js";
import { api, complain, element, find, on, reviewer, sampleOf } from "./page.js";
import { Steps } from "./steps.js";

const path = `/api/scans/${find("main").dataset.scan}`;
const comment = find("#comment");
const sampleForm = find("#sample-dialog form");
const signForm = find("#sign-dialog form");

let state = await api(path);

const steps = new Steps(showAll, async () => (state = await api(path)));
const gallery = new Gallery({
  groupOf: (cell) => cell.given ?? cell.label,
  compare: (a, b) => a.confidence - b.confidence,
  label: (cells) => send("labels", { labels: Object.fromEntries(cells.map((cell) => [cell.id, cell.given])) }),
  undo: () => (state.can_undo || steps.busy) && send("undo"),
  emptyText: "No cells were found on this slide.",
});

async function post(step, body) {
  state = await api(`${path}/${step}`, { version: state.version, reviewer: reviewer(), ...body });
  showSummary();
}

function send(step, body = {}) {
  return steps.add(() => post(step, body));
}

function measured(measure, digits) {
  if (!measure) return element("td", {}, "");
  const { value, range, mark } = measure;
  const properties = { className: mark ? "marked" : "", title: range ? `Reference ${range.join("–")}` : "" };
  return element("td", properties, mark ? `${mark} ` : "", value.toFixed(digits));
}

function showDifferential() {
  const { total, absolute } = state.result;
  const row = (className, ...cells) => element("tr", { className }, ...cells);
  const cell = (text, className = "") => element("td", { className }, text);
  const line = ({ label, title, cells, percent, interval95, absolute: perLitre }) =>
    row(
      percent?.value ? "" : "none",
      element("th", { className: "dot", label, title }, title),
      cell(cells ?? ""),
      measured(percent, 1),
      cell(interval95 ? `${Math.floor(interval95[0])}–${Math.ceil(interval95[1])}` : "/100", "faint"),
      absolute ? measured(perLitre, 2) : "",
    );
  const headings = ["Class", "n", "%", "95%", ...(absolute ? ["10⁹/L"] : [])];
  const sums = [total, "", "", ...(absolute ? [absolute.wbc_10e9_per_l.toFixed(2)] : [])];
  find("#differential").replaceChildren(
    element("thead", {}, row("", ...headings.map((text) => element("th", {}, text)))),
    element(
      "tbody",
      {},
      ...state.lines.filter(({ cells }) => cells !== null).map(line),
      row("total", element("th", {}, "White cells"), ...sums.map((sum) => cell(sum))),
      ...state.lines.filter(({ cells }) => cells === null).map(line),
    ),
  );
}

function flagItems(className) {
  return Object.entries(state.flags).map(([name, meaning]) =>
    element("li", { className, title: meaning }, element("b", {}, name), element("span", {}, `: ${meaning}`)),
  );
}

function showSummary() {
  const { result, obstacle, next_revision: next } = state;
  const signed = result.review === "signed";
  const unsigned = next > 1 ? `Unreviewed: changed since revision ${next - 1}` : "Unreviewed";
  find("#sample").textContent = result.sample_id ?? "No sample id";
  Object.assign(find("#standing"), {
    textContent: signed ? `Signed by ${result.reviewer}, revision ${result.revision}` : unsigned,
    className: `note ${signed ? "good" : "warn"}`,
  });
  find("#cautions").replaceChildren(...state.cautions.map((caution) => element("li", {}, caution)));
  find("#flags").replaceChildren(...flagItems("note bad"));
  const action = next > 1 ? `Sign revision ${next}` : "Sign";
  Object.assign(find("#show-sign"), { textContent: action, disabled: Boolean(obstacle), hidden: signed });
  find("#obstacle").textContent = signed ? "A further change starts a new revision." : obstacle;
  find("#undo").disabled = !state.can_undo;
  showDifferential();
}

function showAll() {
  showSummary();
  gallery.show(state);
  if (document.activeElement !== comment) comment.value = state.details.comment;
}

async function offerToSign() {
  gallery.focus();
  if (steps.busy && !(await steps.done)) return;
  if (state.obstacle) return complain(`This cannot be signed: ${state.obstacle}.`);
  const { sample_id, total, reclassified } = state.result;
  find("#signing").textContent =
    `${sample_id ?? "No sample id"}, revision ${state.next_revision}: ${total} white cells, ` +
    `${reclassified} reclassified.`;
  find("#signing-flags").replaceChildren(...flagItems(""));
  signForm.elements.reviewer.value = reviewer() ?? "";
  find("#sign-dialog").showModal();
}

on(comment, "change", async () => {
  const text = comment.value;
  if (!(await send("comment", { comment: text }))) complain(`${find("#alert span").textContent}. You wrote: ${text}`);
});
on(find("#show-sign"), "click", offerToSign);
on(signForm, "submit", async () => {
  const name = signForm.elements.reviewer.value;
  // Closed first, so that after a refusal the slide must be looked at again.
  find("#sign-dialog").close();
  if (await send("sign", { reviewer: name })) sessionStorage.setItem("reviewer", name);
});
on(find("#show-sample"), "click", () => {
  const { sample_id, wbc, includes } = sampleForm.elements;
  sample_id.value = state.details.sample_id ?? "";
  wbc.value = state.details.wbc_10e9_per_l ?? "";
  includes.checked = state.details.wbc_includes_erythroblasts;
  find("#sample-dialog").showModal();
});
on(sampleForm, "submit", async () => {
  if (await send("sample", { sample: sampleOf(sampleForm) })) find("#sample-dialog").close();
});
for (const dialog of document.querySelectorAll("dialog")) dialog.addEventListener("close", () => gallery.focus());
addEventListener("keydown", (event) => {
  const control = event.ctrlKey || event.metaKey;
  if (event.target.closest("dialog")) return;
  if (event.key === "Enter" && control) offerToSign();
  else if (event.key === "Escape" && event.target === comment) gallery.focus();
  else if (event.key.toLowerCase() === "c" && !control && !isTyping(event)) comment.focus();
  else return;
  event.preventDefault();
});
addEventListener("beforeunload", (event) => comment.value.trim() !== state.details.comment && event.preventDefault());

showAll();
