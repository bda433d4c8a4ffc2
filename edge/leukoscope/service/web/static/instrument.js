import { UNTIL_DONE, api, request } from "./device.js";
import { isCommand, onBarcode, onKey, takesText } from "./keys.js";
import { drawMap } from "./map.js";
import { attempt, find, keepDoing, on, passingError, title } from "./page.js";
import { sampleOf, takeSampleId } from "./sample.js";
import { showSlide } from "./slide.js";
import "./upload.js";

// The status touches no hardware, so a device that takes longer over it is as good as offline.
const ANSWER_S = 4;
// The live view keeps the lamp on, so it stops by itself when nobody is there.
const UNATTENDED_MS = 5 * 60_000;
const FEW_SLIDES = 20;
const TONES = { idle: "good", fault: "bad", offline: "bad", scanning: "warn", moving: "warn" };
const JOG_KEYS = {
  ArrowLeft: ["x_um", -1], ArrowRight: ["x_um", 1], ArrowUp: ["y_um", -1], ArrowDown: ["y_um", 1],
  PageUp: ["z_um", -1], PageDown: ["z_um", 1],
};

let status = { state: "offline" };
let starting = false;
let live = true;
let attended = performance.now();
let jogging = false;
/** The scan last heard of, and the one that Stop was pressed for. */
let latestScan = null;
let stoppedScan = null;
let mapped = null;

function progressText({ phase, cells, target, fields, time_left_s }) {
  const left = time_left_s < 90 ? `${Math.round(time_left_s)}\u00a0s` : `${Math.round(time_left_s / 60)}\u00a0min`;
  const estimate = time_left_s === null ? "" : `, about ${left} left`;
  return `${title(phase)}: ${cells} of ${target} cells in ${fields} fields${estimate}`;
}

function showLast(last) {
  const shortfall = last.status === "complete" ? "" : `, ${last.status} (${last.reason})`;
  const doubt = last.review === "signed" || last.verified_at_site ? "" : ", unverified";
  const critical = last.flags.includes("critical_value") ? ". Critical value" : "";
  find("#last").classList.toggle("bad", Boolean(critical));
  const name = last.sample_id ?? `Scan ${last.sequence}`;
  find("#last span").textContent = `${name}: ${last.total} white cells, ${last.review}${shortfall}${doubt}${critical}`;
  find("#last a").href = `/scans/${last.id}`;
}

function showRoom(slides) {
  const textContent = `Room for ${slides.toLocaleString("en")} more ${slides === 1 ? "slide" : "slides"}`;
  Object.assign(find("#room"), { textContent, className: slides < FEW_SLIDES ? "chip warn" : "faint" });
}

/** Not on a touch screen, where it would raise the keyboard over the page. */
function offerTheIdBox() {
  if (matchMedia("(pointer: fine)").matches) find("#scan").elements.sample_id.focus();
}

function show(now) {
  status = now;
  const { state, problem, position, progress, last, scan_id } = now;
  Object.assign(find("#state"), { textContent: title(state), className: `chip ${TONES[state]}` });
  Object.assign(find("#problem"), { textContent: problem, hidden: !problem });
  find("#start").disabled = starting || state !== "idle";
  // A disabled button loses the focus, and the next key could not repeat the jog.
  Object.assign(find("#stage"), { disabled: find("#start").disabled && !jogging, ariaDisabled: jogging });
  const wasClosed = find("#sample").disabled;
  // What is typed during a scan would be meant for it, and stored with the next.
  if (state !== "offline") find("#sample").disabled = starting || Boolean(scan_id);
  find("#cancel").disabled = state === "idle";
  if (wasClosed && !find("#sample").disabled && document.activeElement.matches("body, :disabled")) offerTheIdBox();
  showSlide(now);
  const axes = position && ["x", "y", "z"].map((axis) => `${title(axis)} ${position[`${axis}_um`].toFixed(0)}`);
  find("#position").value = axes ? `${axes.join(" · ")} µm` : "";
  find("#running").hidden = !scan_id;
  find("#progress").value = progress ? progress.cells / progress.target : 0;
  const sample = now.sample_id ? `${now.sample_id} · ` : "";
  find("#progress-text").textContent = sample + (progress ? progressText(progress) : "Starting");
  find("#last").hidden = !last || Boolean(scan_id);
  if (last) showLast(last);
}

async function refresh() {
  const ask = (path) => api(path, null, { seconds: ANSWER_S });
  // In this order, so that a scan that has just ended is the last one.
  const now = await ask("/api/status");
  latestScan = now.scan_id;
  // A Stop that met a silent device may never have left the browser.
  if (latestScan && latestScan === stoppedScan) await cancel();
  const { last = null, slides_left } = now.scan_id ? {} : await ask("/api/last-scan");
  show({ ...now, last });
  if (slides_left !== undefined) showRoom(slides_left);
  const scan = status.scan_id ?? status.last?.id;
  const stage = [scan, status.state, status.progress?.fields, status.progress?.cells].join();
  if (stage === mapped) return;
  drawMap(scan ? await ask(`/api/scans/${scan}/map`) : { fields: [], cells: [] });
  mapped = stage;
}

function showOffline({ message }) {
  show({ state: "offline", problem: message });
  showScreen(message);
}

function setLive(wanted) {
  live = wanted;
  find("#live").textContent = live ? "Pause" : "Resume";
  find(".screen").classList.toggle("paused", !live);
}

async function showFrame() {
  if (status.state === "scanning") attended = performance.now();
  if (performance.now() - attended > UNATTENDED_MS) setLive(false);
  if (!live || status.state === "offline") return;
  const response = await request("/api/view", {});
  if (response.status === 204) return;
  const frame = find("#frame");
  const shown = frame.src;
  frame.src = URL.createObjectURL(response.content);
  await frame.decode();
  URL.revokeObjectURL(shown);
  showScreen(null);
  const [sharpness, bar, blurred] = ["Sharpness", "Sharpness-Bar", "Blurred"].map((name) => Number(response.headers.get(`X-${name}`)));
  Object.assign(find("#sharpness"), { value: bar, className: blurred ? "blurred" : "" });
  find("#sharpness-value").value = `${blurred ? "Blurred · " : ""}${sharpness.toPrecision(3)}`;
}

/** An old frame must not pass for a live one. */
function showScreen(problem) {
  find("#frame").hidden = Boolean(problem);
  find("#no-frame").textContent = problem;
  if (problem) [find("#sharpness").value, find("#sharpness-value").value] = [0, ""];
}

async function move(path, body) {
  show({ ...status, state: "moving" });
  try {
    await api(path, body, UNTIL_DONE);
  } finally {
    await refresh();
  }
}

/** Nothing is queued, so a held key stops the stage within one step of being let go. */
async function jog(axis, sign) {
  if (jogging || find("#stage").disabled) return;
  jogging = true;
  try {
    await move("/api/jog", { [axis]: sign * find(axis === "z_um" ? "#z-step" : "#xy-step").value });
  } finally {
    jogging = false;
    show(status);
  }
}

/** Whether to go on. Without a retraction, a new id is more likely a slip than a new slide. */
async function isRightGlass({ sample_id }) {
  const { glass } = await api("/api/last-scan", null, { seconds: ANSWER_S });
  if (!glass || glass.sample_id === sample_id) return true;
  const dialog = find("#same-glass");
  const named = (id) => (id ? `as ${id}` : "without a sample id");
  dialog.querySelector("p").textContent =
    `The stage has not been retracted since this glass was scanned ${named(glass.sample_id)}. ` +
    `It would now be scanned ${named(sample_id)}.`;
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  return dialog.returnValue === "scan";
}

/** The next slide must not inherit this one's id or concentration. */
function forgetSample(form) {
  form.elements.target.defaultValue = form.elements.target.value;
  form.reset();
}

async function start(form) {
  const sample = sampleOf(form);
  starting = true;
  show(status);
  try {
    if (!(await isRightGlass(sample))) return;
    await api("/api/scans", sample, UNTIL_DONE);
    forgetSample(form);
    await refresh();
  } finally {
    starting = false;
    show(status);
  }
}

async function cancel() {
  await api("/api/cancel", {}, { seconds: ANSWER_S });
  stoppedScan = null;
}

async function stop() {
  stoppedScan = latestScan;
  try {
    await cancel();
  } catch (error) {
    const message = `Stop is not confirmed: ${error.message}. If the stage is moving, switch it off.`;
    throw passingError(message, () => !["idle", "fault"].includes(status.state));
  }
  await refresh();
}

for (const button of document.querySelectorAll("[data-axis]")) {
  const { axis, sign } = button.dataset;
  on(button, "click", () => jog(axis, sign));
}
for (const button of document.querySelectorAll("[data-step]")) {
  const { step, ask } = button.dataset;
  on(button, "click", async () => {
    if (jogging || (ask && !confirm(ask))) return;
    await move(`/api/slide/${step}`, {});
    if (step === "confirm") offerTheIdBox();
  });
}
onKey((event) => {
  const isJog = event.key in JOG_KEYS && event.target.closest(".live") && !find("#stage").hidden;
  if (!isJog || takesText(event.target) || isCommand(event)) return false;
  attempt(() => jog(...JOG_KEYS[event.key]));
  return true;
});
on(find("#scan"), "submit", ({ target }) => start(target));
on(find("#cancel"), "click", stop);
on(find("#live"), "click", () => setLive(!live));
onBarcode((text) => {
  const isClosed = () => find("#sample").disabled;
  if (isClosed()) throw passingError("The barcode was not taken: wait until the scan has ended.", isClosed);
  const form = find("#scan");
  if (!["", text].includes(form.elements.sample_id.value)) forgetSample(form);
  takeSampleId(form, text);
});
for (const type of ["pointerdown", "keydown"]) addEventListener(type, () => (attended = performance.now()));

offerTheIdBox();
keepDoing(refresh, () => (status.state === "idle" ? 1.5 : 0.5), showOffline);
keepDoing(showFrame, () => (status.state === "idle" ? 0.2 : 0.5), ({ message }) => showScreen(message));
