// One camera: its picture with boxes, its faces, and its zones and targets.

import { attentionList } from "../attention.js";
import { byId, element, keyedList, setPill, setText } from "../dom.js";
import { moment, sentence } from "../format.js";
import { poll, read, showTrouble } from "../server.js";
import { Stage } from "../stage.js";
import { openCameraForm } from "./form.js";
import { changeOptions, loadPreview, noticeOf, pathOf, pillOf, without } from "./state.js";
import { targetEditor } from "./targets.js";
import { zoneEditor } from "./zones.js";

const [STATE_MS, PICTURE_MS] = [1000, 100];
const screen = byId("camera-stage");
const stage = new Stage(screen);
const showFaces = attentionList(byId("camera-faces"), choose);
let camera = null;
let chosenId = null;

async function save(change) {
  const saved = await changeOptions(camera.name, change);
  if (saved.name === camera.name) show(saved, []);
}

const zoneTool = zoneEditor(screen, stage, save);
const targetTool = targetEditor(() => chosenId, save);

/** The list of zones or of targets. `change(options, name)` removes one. */
function removableList(kind, change) {
  return keyedList(
    byId(kind),
    ({ name }) => name,
    ({ name }) => {
      const [details, problem] = [element("small"), byId(`${kind}-problem`)];
      const onclick = () => {
        setText(problem, "");
        if (!confirm(`Remove “${name}”? What it has counted so far is kept.`)) return;
        save((options) => change(options, name)).catch(({ message }) =>
          setText(problem, sentence(message)),
        );
      };
      const remove = element(
        "button",
        { className: "small danger end", ariaLabel: `Remove ${name}`, onclick },
        "Remove",
      );
      return {
        node: element("li", {}, element("div", {}, name, details), remove),
        update: ({ told }) => setText(details, told),
      };
    },
  );
}

const showZones = removableList("zones", ({ zones, targets }, name) => {
  const [user] = Object.entries(targets).find(([, { zone }]) => zone === name) ?? [];
  if (user !== undefined) {
    throw new Error(`the target “${user}” uses this zone, so remove that first`);
  }
  return { zones: without(zones, name) };
});
const showTargets = removableList("targets", ({ targets }, name) => ({
  targets: without(targets, name),
}));

function describe({ yaw, pitch, zone }) {
  const range = (name, degrees) => degrees && `${name} ${degrees[0]}° to ${degrees[1]}°`;
  return [range("yaw", yaw), range("pitch", pitch), zone && `in ${zone}`]
    .filter(Boolean)
    .join(" · ");
}

function choose(id) {
  chosenId = id;
  stage.draw({ chosenId });
}

/** Until the server has told of it, a camera has only its `name`. */
function show(current, inView) {
  if (current.session !== camera?.session) choose(null);
  camera = current;
  const { zones = {}, targets = {} } = camera.options ?? {};
  const isUp = camera.status === "up";
  const live = isUp
    ? [
        `${camera.width}×${camera.height}`,
        `${Number(camera.fps.toPrecision(2))} frames/s`,
        `watching since ${moment(camera.since)}`,
      ]
    : [];
  setPill(byId("camera-status"), ...pillOf(camera));
  setText(byId("camera-notice"), noticeOf(camera));
  setText(byId("camera-facts"), [camera.url, ...live].join(" · "));
  byId("edit-camera").disabled = byId("add-target").disabled = !camera.status;
  byId("add-zone").disabled = !isUp;
  byId("camera-faces").dataset.empty = isUp ? "Nobody" : "Not known";
  if (!isUp) stage.clear();
  stage.draw({ zones });
  showFaces(
    isUp ? inView.map((summary) => ({ ...summary, isChosen: summary.face_id === chosenId })) : [],
  );
  showZones(Object.keys(zones).map((name) => ({ name, told: "" })));
  showTargets(Object.entries(targets).map(([name, target]) => ({ name, told: describe(target) })));
  targetTool.offer(Object.keys(zones));
}

async function load(name) {
  const [current, { sessions }] = await Promise.all([
    read(pathOf(name)),
    read("sessions", { connected: true, limit: 1000 }),
  ]);
  return [current, sessions.find(({ id }) => id === current.session)?.in_view ?? []];
}

export function showCamera(parameters, signal) {
  const name = parameters.get("name") ?? "";
  setText(byId("camera-name"), name);
  for (const view of ["visits", "events"]) {
    byId(`camera-${view}`).href = `#/${view}?${new URLSearchParams({ camera: name })}`;
  }
  for (const kind of ["zones", "targets"]) setText(byId(`${kind}-problem`), "");
  show({ name }, []);
  signal.addEventListener("abort", closeTools);
  poll({
    load: () => load(name),
    show(loaded) {
      showTrouble(null);
      show(...loaded);
    },
    fail(error) {
      showTrouble(error);
      show({ name, options: camera.options }, []);
    },
    everyMs: STATE_MS,
    signal,
  });
  poll({
    load: () => camera.status === "up" && loadPreview(name, screen),
    show(preview) {
      if (!preview || camera.status !== "up") return;
      const { width, height, faces } = preview.result;
      screen.style.setProperty("--shape", `${width} / ${height}`);
      stage.setPicture(preview.picture);
      stage.draw({ width, height, faces });
      targetTool.hear(preview.result);
    },
    fail: () => stage.clear(),
    everyMs: PICTURE_MS,
    signal,
  });
}

function closeTools() {
  zoneTool.close();
  targetTool.close();
}

for (const [button, tool] of [
  ["add-zone", zoneTool],
  ["add-target", targetTool],
]) {
  byId(button).onclick = () => {
    closeTools();
    tool.open();
  };
}
screen.addEventListener(
  "click",
  (event) => zoneTool.isOpen() || choose(stage.faceAt(event)?.id ?? null),
);
byId("edit-camera").onclick = () => openCameraForm(camera);
