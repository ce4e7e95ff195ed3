// The live view's status. It is worked out afresh from what is happening, here and nowhere else.

import { position, sentence } from "../format.js";
import { ADVICE, isOutOfReach } from "../server.js";

const SLOW_START_MS = 2500;
const NO_PICTURE_MS = 2500;
const ADVISE_MS = 8000;
const FORMATS =
  "MP4 with H.264 works, and so does WebM with VP8, VP9 or AV1. The command “facetrack track” reads nearly any video.";

const SOURCE_PROBLEMS = {
  "no-camera": [
    "No camera",
    "No camera was found, or another program is using it. You can open a video instead.",
  ],
  blocked: [
    "No camera",
    "The browser blocked the camera. Allow it in this page's site settings, and start again.",
  ],
  insecure: [
    "No camera",
    "Browsers allow a webcam only on HTTPS or localhost. You can open a video instead.",
  ],
  unplugged: ["No camera", "The camera was unplugged, or is no longer allowed."],
  unreadable: [
    "Cannot play",
    `That file is not a video, or not one that this browser can read. ${FORMATS}`,
  ],
  "no-picture": [
    "Cannot play",
    `That file has only sound, or a picture that this browser cannot decode, such as an iPhone's HEVC. ${FORMATS}`,
  ],
};

const status = (label, tone, notice = "", shows = "nothing") => ({ label, tone, notice, shows });

function ofOpening({ isFile, problem, isReady, openingMs, positionS }) {
  if (problem === "damaged") {
    return status(
      "Damaged file",
      "bad",
      `The file cannot be played past ${position(positionS)}. Press Play to skip ahead.`,
    );
  }
  if (problem) return status(SOURCE_PROBLEMS[problem][0], "bad", SOURCE_PROBLEMS[problem][1]);
  if (isReady) return null;
  if (openingMs < SLOW_START_MS) return status("Starting", "wait");
  return isFile
    ? status("Opening", "wait", `The browser has not found a picture in that file yet. ${FORMATS}`)
    : status(
        "Waiting for the camera",
        "wait",
        "Allow the camera in the browser's prompt, by the address bar.",
      );
}

function ofLink({ state, error, troubleMs }, keyProblem) {
  if (keyProblem) {
    return status(
      `Key ${keyProblem}`,
      "bad",
      "Enter this server's key above, and tracking starts.",
    );
  }
  if (state === "failed") return status("Stopped", "bad", sentence(error.message));
  if (error && !isOutOfReach(error)) {
    return status("Server busy", "wait", `${sentence(error.message)} Trying again…`);
  }
  if (troubleMs > ADVISE_MS) {
    return status("No server", "bad", `Nothing is being tracked. ${ADVICE}`);
  }
  if (state === "stalled") {
    return status("No answer", "wait", "The server is not answering, so nothing is being tracked.");
  }
  if (state === "reconnecting") {
    return status("Reconnecting", "wait", "The server cannot be reached. Trying again…");
  }
  return state === "opening" ? status("Starting", "wait") : null;
}

function ofPlaying({ isFile, isPaused, isWanted, hasEnded }, { silentMs, isReplay, faces }) {
  if (hasEnded) return status("Finished", "quiet", "", "faces");
  if (isPaused && (faces || !isWanted)) return status("Paused", "quiet", "", "faces");
  if (silentMs > NO_PICTURE_MS) {
    return status(
      "No picture",
      "wait",
      isFile ? "The video gives no pictures here." : "The camera has stopped sending pictures.",
    );
  }
  if (!faces) return status("Starting", "wait");
  if (isReplay) return status("Replaying", "good", "", "faces");
  return faces.length
    ? status("Tracking", "good", "", "all")
    : status("No face", "wait", "", "all");
}

/** `shows` is what is true now: "nothing", the picture's "faces", or "all", with the rate and delay. */
export function statusOf({ source, link, keyProblem, frames }) {
  if (!source) {
    return status(
      "Not started",
      "quiet",
      "Start the webcam or open a video. Frames go only to this server, which stores none.",
    );
  }
  return ofOpening(source) ?? ofLink(link, keyProblem) ?? ofPlaying(source, frames);
}
