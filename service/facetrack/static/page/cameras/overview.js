// Every camera and open stream, with its status and the faces in it.

import { attentionList } from "../attention.js";
import { byId, element, keyedList, setPill, setText } from "../dom.js";
import { counted } from "../format.js";
import { ownSessionId } from "../live/view.js";
import { poll, read, showTrouble } from "../server.js";
import { Stage } from "../stage.js";
import { openCameraForm } from "./form.js";
import { loadPreview, noticeOf, pillOf } from "./state.js";

const [LIST_MS, THUMBNAIL_MS, RATE_MS] = [1000, 1500, 5000];
const MOST_STREAMS = 48;

const isOnScreen = (node) => {
  const { top, bottom } = node.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
};

/** What a camera's card and a stream's have in common. */
function card(title) {
  const [pill, facts, faces] = [
    element("span", { className: "pill end" }),
    element("p", { className: "hint" }),
    element("div"),
  ];
  const node = element(
    "article",
    { className: "card" },
    element("div", { className: "row" }, element("h3", {}, title), pill),
    facts,
    faces,
  );
  const showFaces = attentionList(faces);
  const fill = (status, fps, inView) => {
    setPill(pill, ...status);
    setText(
      facts,
      fps
        ? `${counted(inView.length, "face")} in view · ${Number(fps.toPrecision(2))} frames/s`
        : "",
    );
    showFaces(fps ? inView : []);
  };
  return { node, fill };
}

function cameraCard({ name }) {
  const { node, fill } = card(
    element("a", { href: `#/camera?${new URLSearchParams({ name })}` }, name),
  );
  const notice = element("p", { className: "notice" });
  const thumbnail = element("div", { className: "stage" }, notice);
  const stage = new Stage(thumbnail);
  let [isUp, dueAt] = [false, 0];
  node.prepend(thumbnail);
  async function refresh(zones) {
    dueAt = Infinity;
    const preview = await loadPreview(name, thumbnail).catch(() => null);
    dueAt = performance.now() + THUMBNAIL_MS;
    if (!preview || !isUp) return stage.clear();
    stage.setPicture(preview.picture);
    stage.draw({ ...preview.result, zones });
  }
  function update(camera) {
    isUp = camera.status === "up";
    fill(pillOf(camera), isUp && camera.fps, camera.inView);
    setText(notice, noticeOf(camera));
    if (!isUp) stage.clear();
    else if (performance.now() > dueAt && isOnScreen(node)) refresh(camera.options.zones);
  }
  return { node, update };
}

function streamCard({ id }) {
  const { node, fill } = card(
    id === ownSessionId()
      ? element("a", { href: "#/live" }, "This page")
      : `Stream ${id.slice(0, 8)}`,
  );
  let counts = [];
  function update({ frames, in_view: inView }) {
    const at = performance.now();
    counts = [...counts.filter((count) => at - count.at < RATE_MS), { at, frames }];
    const fps = (1000 * (frames - counts[0].frames)) / (at - counts[0].at);
    const status = fps
      ? ["Tracking", "good"]
      : counts.length > 3
        ? ["No frames", "wait"]
        : ["Open", "quiet"];
    fill(status, fps, inView);
  }
  return { node, update };
}

const showCameraCards = keyedList(byId("cameras"), ({ name }) => name, cameraCard);
const showStreamCards = keyedList(byId("streams"), ({ id }) => id, streamCard);

function showStreams(streams) {
  byId("streams-part").hidden = !streams.length;
  const shown = streams.length > MOST_STREAMS ? ` The first ${MOST_STREAMS} are shown.` : "";
  setText(byId("streams-count"), `Programs and pages that send their own frames.${shown}`);
  showStreamCards(streams.slice(0, MOST_STREAMS));
}

export function showCameras(_, signal) {
  let names = [];
  showCameraCards([]);
  showStreams([]);
  poll({
    load: () => Promise.all([read("cameras"), read("sessions", { connected: true, limit: 1000 })]),
    show([{ cameras }, { sessions }]) {
      const inView = new Map(sessions.map((session) => [session.id, session.in_view]));
      const up = cameras.filter(({ status }) => status === "up");
      names = cameras.map(({ name }) => name);
      showTrouble(null);
      byId("no-cameras").hidden = cameras.length > 0;
      setText(
        byId("cameras-count"),
        cameras.length ? `${up.length} of ${cameras.length} watching` : "",
      );
      showCameraCards(
        cameras.map((camera) => ({ ...camera, inView: inView.get(camera.session) ?? [] })),
      );
      showStreams(sessions.filter(({ camera }) => !camera));
    },
    fail(error) {
      showTrouble(error);
      setText(byId("cameras-count"), "");
      showCameraCards(names.map((name) => ({ name })));
      showStreams([]);
    },
    everyMs: LIST_MS,
    signal,
  });
}

byId("add-camera").onclick = () => openCameraForm(null);
