// The panels beside the live picture: its figures, the chosen face, and yaw over time.

import { VIEWS } from "../../facetrack.js";
import { byId, element, setText } from "../dom.js";
import { clear, colourOf } from "../drawing.js";

export const PLOT_MS = 10_000;

const bars = VIEWS.map((view) =>
  byId("posterior").appendChild(element("div", {}, view.replace("_", " "))),
);

/** `answers` holds `{ at, delayMs }` for the last few results. */
export function showFigures(answers, faces) {
  const spanMs = answers.at(-1)?.at - answers[0]?.at;
  const delayMs = answers.reduce((sum, answer) => sum + answer.delayMs, 0) / answers.length;
  setText(byId("rate"), spanMs ? Math.round((1000 * (answers.length - 1)) / spanMs) : "–");
  setText(byId("delay"), answers.length ? `${Math.round(delayMs)} ms` : "–");
  setText(byId("count"), faces?.length ?? "–");
}

export function showChosen(id, faces) {
  const face = faces?.find((each) => each.id === id);
  const angles = Object.entries(face?.angles ?? {})
    .filter(([, degrees]) => degrees !== null)
    .map(([name, degrees]) => `${name} ${Math.round(degrees)}°`);
  setText(byId("chosen"), id ? `Face ${id}` : "Face");
  setText(byId("angles"), id && faces && !face ? "not in view" : angles.join(" · "));
  byId("posterior").style.setProperty("--colour", colourOf(id ?? 1));
  bars.forEach((bar, index) =>
    bar.style.setProperty("--share", `${100 * (face?.pose.posterior[VIEWS[index]] ?? 0)}%`),
  );
}

/** `history` holds results, oldest first. */
export function showPlot(history, isMirrored) {
  const canvas = byId("plot");
  const pen = clear(canvas);
  const left = 56;
  const yOf = (yaw) => (canvas.height / 2) * (1 - yaw / 104);
  pen.font = "20px system-ui, sans-serif";
  pen.textAlign = "right";
  for (const yaw of [-90, -45, 0, 45, 90]) {
    pen.fillStyle = "#2b3340";
    pen.fillRect(left, yOf(yaw) - 1, canvas.width, 2);
    pen.fillStyle = "#94a0b2";
    pen.fillText(`${yaw}°`, left - 8, yOf(yaw) + 7);
  }
  const lines = new Map();
  history.forEach(({ timestamp_ms: timeMs, faces }, index) => {
    const x =
      canvas.width - ((history.at(-1).timestamp_ms - timeMs) / PLOT_MS) * (canvas.width - left);
    for (const { id, angles } of faces.filter((face) => face.state === "tracked")) {
      const line = lines.get(id) ?? { path: new Path2D() };
      line.path[line.last === index - 1 ? "lineTo" : "moveTo"](
        x,
        yOf(isMirrored ? -angles.yaw : angles.yaw),
      );
      lines.set(id, { ...line, last: index });
    }
  });
  pen.lineWidth = 4;
  pen.lineJoin = "round";
  for (const [id, { path }] of lines) {
    pen.strokeStyle = colourOf(id);
    pen.stroke(path);
  }
}

/** The server's sheet has a row for each view; here each view is a column, under its bar. */
export function showAppearance(sheet, isMirrored) {
  const canvas = byId("appearance");
  const pen = clear(canvas);
  if (!sheet) return;
  const tile = sheet.height / VIEWS.length;
  const [width, height] = [canvas.width / VIEWS.length, canvas.height / 2];
  if (isMirrored) pen.setTransform(-1, 0, 0, 1, canvas.width, 0);
  for (let view = 0; view < VIEWS.length; view++) {
    for (const row of [0, 1]) {
      const target = [view * width + 4, row * height + 2, width - 8, height - 4];
      pen.drawImage(sheet, row * tile, view * tile, tile, tile, ...target);
    }
  }
}
