// The live view: this device's webcam or a video file, tracked by the server.

import { mirrored } from "../../facetrack.js";
import { attentionList } from "../attention.js";
import { byId, setPill, setText } from "../dom.js";
import { position } from "../format.js";
import { keyProblem } from "../key.js";
import { Stage } from "../stage.js";
import { showAppearance, showChosen, showFigures, showPlot } from "./panels.js";
import { Run } from "./run.js";
import { Recording, Webcam } from "./sources.js";
import { statusOf } from "./status.js";

const [UPDATE_MS, REFRESH_MS, SCRUBBING_MS] = [200, 1000, 400];
const [video, mirror, slider] = ["video", "mirror", "position"].map(byId);
const stage = new Stage(byId("stage"));
const showPeople = attentionList(byId("people"), choose);
let run = null;
let scrubbedAt = -Infinity;

const isScrubbing = () => performance.now() - scrubbedAt < SCRUBBING_MS;

/** A file waits for its viewer and for the server, so that no part of it goes by untracked. */
const fileMustWait = () =>
  document.hidden ||
  byId("live-view").hidden ||
  isScrubbing() ||
  !run?.link?.session ||
  run.link.isInTrouble;

function currentStatus() {
  const frames = run && {
    silentMs: run.silentMs,
    isReplay: run.isReplay,
    faces: run.history.at(-1)?.faces,
  };
  return statusOf({
    source: run?.source,
    link: run?.link ?? { state: "opening" },
    keyProblem: keyProblem(),
    frames,
  });
}

function showPlayer(source) {
  byId("player").hidden = !(source?.isFile && source.isReady);
  if (byId("player").hidden) return;
  const place = `${position(source.positionS)} / ${position(source.lengthS)}`;
  setText(byId("play"), source.isWanted ? "Pause" : source.hasEnded ? "Replay" : "Play");
  setText(byId("place"), place);
  Object.assign(slider, { max: source.lengthS, ariaValueText: place });
  if (!isScrubbing()) slider.value = source.positionS;
}

function render() {
  const { label, tone, notice, shows } = currentStatus();
  if (shows === "nothing") run?.clearPicture();
  setPill(byId("status"), label, tone);
  setText(byId("notice"), notice);
  byId("live-tab").classList.toggle("running", Boolean(run?.link?.session) && !run.source.isFile);
  if (document.hidden || byId("live-view").hidden) return;
  const { width = 0, height = 0, faces: found } = run?.history.at(-1) ?? {};
  const faces = mirror.checked ? found?.map((face) => mirrored(face, width)) : found;
  const [chosenId, rows] = [run?.people.chosenId, run?.people.rows(faces ?? []) ?? []];
  byId("stage").classList.toggle("mirrored", mirror.checked);
  stage.draw({ width, height, faces: faces ?? [], chosenId: rows.length > 1 ? chosenId : null });
  showFigures(shows === "all" ? run.answers : [], faces);
  showPeople(rows);
  showChosen(chosenId, faces);
  showAppearance(run?.sheet, mirror.checked);
  showPlot(run?.history ?? [], mirror.checked);
  showPlayer(run?.source);
  setText(byId("note"), run?.note ?? "");
  setText(byId("source-name"), run?.source.name ?? "");
  byId("stop").disabled = !run;
}

function update() {
  run?.update();
  render();
}

function stop() {
  run?.close();
  run = null;
  render();
}

function start(file) {
  stop();
  mirror.checked = !file;
  run = new Run(file ? new Recording(video, file, fileMustWait) : new Webcam(video), stage, render);
  render();
}

function choose(id) {
  run.people.choose(id);
  render();
  run.refresh();
}

/** The session that this page feeds, if any. */
export const ownSessionId = () => run?.link?.session?.id;

export const showLive = update;

byId("stage").onclick = (event) => {
  const face = stage.faceAt(event);
  if (face) choose(face.id);
};
byId("webcam").onclick = () => start(null);
byId("open").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => {
  if (target.files.length) start(target.files[0]);
  target.value = "";
};
byId("stop").onclick = stop;
byId("play").onclick = () => {
  run.source.toggle();
  update();
};
slider.oninput = () => {
  scrubbedAt = performance.now();
  run.source.seek(slider.valueAsNumber);
  update();
};
mirror.onchange = render;
addEventListener("pagehide", stop);
document.addEventListener("visibilitychange", update);
video.addEventListener("loadeddata", () => setTimeout(update));
setInterval(() => run && update(), UPDATE_MS);
setInterval(() => document.hidden || run?.refresh(), REFRESH_MS);
