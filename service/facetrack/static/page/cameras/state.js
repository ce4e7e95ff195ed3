// A camera on the server: how it is, its picture, and changes to its options.

import { moment, sentence } from "../format.js";
import { read, send } from "../server.js";

const STATUSES = {
  up: ["Watching", "good"],
  connecting: ["Connecting", "wait"],
  down: ["Down", "bad"],
};

export const pathOf = (name) => `cameras/${encodeURIComponent(name)}`;

/** The text and tone of its pill. A camera that the page cannot learn of has no `status`. */
export const pillOf = ({ status }) => STATUSES[status] ?? ["Unknown", "quiet"];

export function noticeOf({ status, error, since }) {
  if (status === "down") {
    return `${sentence(error ?? "no picture")} Down since ${moment(since)}; the server keeps trying.`;
  }
  return status === "connecting" ? "Connecting to the camera…" : "";
}

/** A frame and the result that belongs to it, about as wide as `node` is on the screen. */
export async function loadPreview(name, node) {
  const width = Math.min(Math.max(Math.round(node.clientWidth * devicePixelRatio), 160), 1280);
  const { image, result } = await read(`${pathOf(name)}/preview`, { width });
  const picture = Object.assign(new Image(), { src: image });
  await picture.decode();
  return { picture, result };
}

/** Saves the options that `change` returns. It gets them afresh, as someone else may have changed them. */
export async function changeOptions(name, change) {
  const { options, max_fps } = await read(pathOf(name));
  return (
    await send(pathOf(name), "PUT", { options: { ...options, ...change(options) }, max_fps })
  ).json();
}

/** `named`, zones or targets, with one more. */
export function including(named, name, value) {
  if (!name) throw new Error("give it a name");
  if (Object.hasOwn(named, name)) {
    throw new Error(`the name “${name}” is taken: choose another, or remove the old one first`);
  }
  return { ...named, [name]: value };
}

export const without = (named, name) =>
  Object.fromEntries(Object.entries(named).filter(([each]) => each !== name));
