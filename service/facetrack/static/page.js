// The live page: its sources, its states and its panels.

import { PLOT_MS, clear, colourOf, drawAppearance, drawFaces, drawPlot } from "./drawing.js";
import { VIEWS, connect, mirrored } from "./facetrack.js";

const page = Object.fromEntries([...document.querySelectorAll("[id]")].map((e) => [e.id, e]));
const STATES = {
  idle: ["Not started", page.notice.textContent],
  starting: ["Starting", ""],
  tracking: ["Tracking", ""],
  "no-face": ["No face", "No face in view."],
  reconnecting: ["Reconnecting", "The connection was lost. Trying again…"],
  "no-camera": ["No camera", "No camera was found, or another program is using it. You can open a video instead."],
  "camera-blocked": ["No camera", "The browser blocked the camera. Allow it for this page, which must be on HTTPS or localhost."],
  "bad-video": ["Cannot play", "This browser cannot play that file."],
  "needs-key": ["Key needed", "Enter this server's API key below, then start again."],
  failed: ["Disconnected", ""],
};

let session = null;
let history = [];
let chosenId = null;
let delay = 0;
// Rises with each stop, so that a start that was overtaken while it waited can tell.
let run = 0;

const bars = VIEWS.map((view) => {
  const bar = page.posterior.appendChild(document.createElement("div"));
  bar.textContent = view.replace("_", " ");
  return bar;
});

function setState(state, detail) {
  if (page.status.dataset.state === state) return;
  page.status.dataset.state = state;
  page.status.textContent = STATES[state][0];
  page.notice.textContent = detail ?? STATES[state][1];
}

function asShown({ time, width, faces }) {
  return { time, faces: page.mirror.checked ? faces.map((f) => mirrored(f, width)) : faces };
}

function render() {
  page.video.classList.toggle("mirrored", page.mirror.checked);
  const shown = history.map(asShown);
  const faces = shown.at(-1)?.faces ?? [];
  const face = faces.find(({ id }) => id === chosenId) ?? faces[0];
  if (face?.id !== chosenId) clear(page.appearance);
  chosenId = face?.id;
  drawFaces(page.overlay, faces);
  drawPlot(page.plot, shown);
  page.chosen.textContent = face ? `Face ${face.id}` : "Face";
  page.angles.textContent = face
    ? Object.entries(face.angles)
        .filter(([, degrees]) => degrees !== null)
        .map(([name, degrees]) => `${name} ${Math.round(degrees)}°`)
        .join(" · ")
    : "Click a box to choose a face";
  page.posterior.style.setProperty("--colour", colourOf(face?.id ?? 1));
  bars.forEach((bar, index) => {
    bar.style.setProperty("--share", `${100 * (face?.pose.posterior[VIEWS[index]] ?? 0)}%`);
  });
  const recent = history.slice(-30);
  const spanMs = recent.at(-1)?.time - recent[0]?.time;
  page.rate.textContent = spanMs ? Math.round((1000 * (recent.length - 1)) / spanMs) : "–";
  page.delay.textContent = history.length ? `${Math.round(delay)} ms` : "–";
  page.count.textContent = history.length ? faces.length : "–";
}

function onResult({ width, height, faces }, tookMs) {
  const time = performance.now();
  delay = history.length ? delay + 0.1 * (tookMs - delay) : tookMs;
  history = [...history.filter((old) => time - old.time < PLOT_MS), { time, width, faces }];
  if (page.overlay.width !== width || page.overlay.height !== height) {
    Object.assign(page.overlay, { width, height });
  }
  setState(faces.length ? "tracking" : "no-face");
  render();
}

async function refreshAppearance() {
  const wanted = chosenId;
  // The face can end, or the server go, at any moment; the next refresh tries again.
  const png = wanted && (await session?.appearance(wanted).catch(() => null));
  const sheet = png && (await createImageBitmap(png));
  if (sheet && wanted === chosenId) drawAppearance(page.appearance, sheet, page.mirror.checked);
}

function stop(state = "idle", detail) {
  run++;
  session?.close();
  session = null;
  page.video.srcObject?.getTracks().forEach((track) => track.stop());
  URL.revokeObjectURL(page.video.src);
  page.video.removeAttribute("src");
  page.video.srcObject = null;
  page.stop.disabled = true;
  history = [];
  render();
  setState(state, detail);
}

async function play(file, mine) {
  try {
    if (file) page.video.src = URL.createObjectURL(file);
    else {
      const camera = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user" } });
      if (mine !== run) return camera.getTracks().forEach((track) => track.stop());
      camera.getVideoTracks()[0].onended = () => stop("no-camera");
      page.video.srcObject = camera;
    }
    await page.video.play();
  } catch (error) {
    const blocked = error.name === "NotAllowedError" || !navigator.mediaDevices;
    if (mine === run) stop(file ? "bad-video" : blocked ? "camera-blocked" : "no-camera");
  }
}

async function start(file) {
  stop("starting");
  const mine = run;
  page.stop.disabled = false;
  page.mirror.checked = !file;
  await play(file, mine);
  if (mine !== run) return;
  try {
    const onstatus = (status) => status === "reconnecting" && setState(status);
    const opened = await connect({ key: page.key.value.trim(), onstatus });
    if (mine !== run) return opened.close();
    session = opened;
    await session.follow(page.video, onResult);
  } catch (error) {
    if (mine !== run) return;
    if (error.code === 401) stop("needs-key");
    else stop("failed", `Stopped: ${error.message}.`);
  }
}

page.overlay.onclick = ({ offsetX, offsetY }) => {
  const { width, height, clientWidth, clientHeight } = page.overlay;
  const unit = Math.max(width / clientWidth, height / clientHeight);
  const x = width / 2 + (offsetX - clientWidth / 2) * unit;
  const y = height / 2 + (offsetY - clientHeight / 2) * unit;
  const under = ({ box }) => x > box.x && x < box.x + box.width && y > box.y && y < box.y + box.height;
  chosenId = (history.length && asShown(history.at(-1)).faces.find(under)?.id) || chosenId;
  refreshAppearance();
};
page.webcam.onclick = () => start(null);
page.open.onclick = () => page.file.click();
page.file.onchange = () => {
  if (page.file.files.length) start(page.file.files[0]);
  page.file.value = "";
};
page.stop.onclick = () => stop();
page.mirror.onchange = () => {
  render();
  refreshAppearance();
};
addEventListener("pagehide", () => stop());
setInterval(refreshAppearance, 1000);
render();
