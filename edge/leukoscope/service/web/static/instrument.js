import { drawMap } from "./map.js";
import { api, decimal, find, on, pause, request, sampleOf, title } from "./page.js";

// The live view keeps the lamp on, so it stops by itself when nobody is there.
const UNATTENDED_MS = 5 * 60_000;
const SLIDE = {
  unconfirmed: "Not confirmed: focus the smear, then confirm.",
  retracted: "Retracted: change the slide, then load.",
  focusing: "Loaded: focus the smear, then confirm.",
  ready: "Confirmed: scans start from the confirmed place.",
};
const TONES = { idle: "good", fault: "bad", offline: "bad", scanning: "warn", moving: "warn" };

let status = { state: "offline" };
let live = true;
let attended = performance.now();
let bestSharpness = 0;
let mapped = null;

function progressText({ phase, cells, target, fields, time_left_s }) {
  const left = time_left_s < 90 ? `${Math.round(time_left_s)}\u00a0s` : `${Math.round(time_left_s / 60)}\u00a0min`;
  const estimate = time_left_s === null ? "" : `, about ${left} left`;
  return `${title(phase)}: ${cells} of ${target} cells in ${fields} fields${estimate}`;
}

function showLast(last) {
  const shortfall = last.status === "complete" ? "" : `, ${last.status} (${last.reason})`;
  const name = last.sample_id ?? `Scan ${last.sequence}`;
  find("#last span").textContent = `${name}: ${last.total} white cells, ${last.review}${shortfall}`;
  find("#last a").href = `/scans/${last.id}`;
}

function show(now) {
  status = now;
  const { state, problem, slide, position, progress, last, scan_id } = now;
  Object.assign(find("#state"), { textContent: title(state), className: `chip ${TONES[state]}` });
  Object.assign(find("#problem"), { textContent: problem, hidden: !problem });
  find("#start").disabled = find("#stage").disabled = state !== "idle";
  find("#cancel").disabled = state === "idle";
  find("#slide").textContent = SLIDE[slide] ?? "";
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
  show(await api("/api/status"));
  const scan = status.scan_id ?? status.last?.id;
  const stage = [scan, status.progress?.fields, status.progress?.cells].join();
  if (stage === mapped) return;
  drawMap(scan ? await api(`/api/scans/${scan}/map`) : { fields: [], cells: [] });
  mapped = stage;
}

function setLive(wanted) {
  live = wanted;
  find("#live").textContent = live ? "Pause" : "Resume";
  find(".screen").classList.toggle("paused", !live);
}

async function showFrame() {
  if (status.state === "scanning") attended = performance.now();
  if (performance.now() - attended > UNATTENDED_MS) setLive(false);
  if (!live) return;
  const response = await request("/api/view", {});
  if (response.status === 204) return;
  const frame = find("#frame");
  const shown = frame.src;
  frame.src = URL.createObjectURL(await response.blob());
  await frame.decode();
  URL.revokeObjectURL(shown);
  showScreen(null);
  const sharpness = Number(response.headers.get("X-Sharpness"));
  bestSharpness = Math.max(bestSharpness, sharpness);
  find("#sharpness").value = bestSharpness && sharpness / bestSharpness;
  find("#sharpness-value").value = sharpness.toPrecision(3);
}

/** An old frame must not pass for a live one. */
function showScreen(problem) {
  find("#frame").hidden = Boolean(problem);
  find("#no-frame").textContent = problem;
}

async function keepDoing(work, seconds, failed) {
  for (;;) {
    if (!document.hidden) await work().catch(failed);
    await pause(seconds());
  }
}

async function move(path, body) {
  show({ ...status, state: "moving" });
  try {
    await api(path, body);
  } finally {
    await refresh();
  }
}

async function upload(form) {
  const { files } = form.elements.fields;
  const { maxFiles, maxBytes } = form.dataset;
  if (files.length > maxFiles || [...files].reduce((sum, file) => sum + file.size, 0) > maxBytes) {
    throw new Error(`Choose at most ${maxFiles} images, of ${maxBytes / 1e6} MB in all.`);
  }
  const data = new FormData();
  data.set("sample", JSON.stringify(sampleOf(form)));
  data.set("um_per_px", decimal(form.elements.scale, "The scale") ?? "");
  for (const file of files) data.append("fields", file);
  const setBusy = (busy) => {
    form.querySelector("progress").hidden = !busy;
    form.querySelector(".primary").disabled = busy;
  };
  setBusy(true);
  const { id } = await api("/api/uploads", data).finally(() => setBusy(false));
  location.assign(`/scans/${id}`);
}

for (const button of document.querySelectorAll("[data-axis]")) {
  const { axis, sign } = button.dataset;
  on(button, "click", () => {
    // Sharpness compares heights over one place, not places.
    if (axis !== "z_um") bestSharpness = 0;
    return move("/api/jog", { [axis]: sign * find(axis === "z_um" ? "#z-step" : "#xy-step").value });
  });
}
for (const button of document.querySelectorAll("[data-step]")) {
  const { step, ask } = button.dataset;
  on(button, "click", () => {
    if (step === "load") bestSharpness = 0;
    return (!ask || confirm(ask)) && move(`/api/slide/${step}`, {});
  });
}
on(find("#scan"), "submit", async ({ target: form }) => {
  await api("/api/scans", sampleOf(form));
  // The next slide must not inherit this one's id or concentration.
  const target = form.elements.target.value;
  form.reset();
  form.elements.target.value = target;
  await refresh();
});
on(find("#cancel"), "click", () => api("/api/cancel", {}).then(refresh));
on(find("#live"), "click", () => setLive(!live));
on(find("#show-upload"), "click", () => find("#upload").showModal());
on(find("#upload form"), "submit", ({ target }) => upload(target));
for (const type of ["pointerdown", "keydown"]) addEventListener(type, () => (attended = performance.now()));

keepDoing(refresh, () => (status.state === "idle" ? 1.5 : 0.5), ({ message }) => show({ state: "offline", problem: message }));
keepDoing(showFrame, () => (status.state === "idle" ? 0.2 : 0.5), ({ message }) => showScreen(message));
