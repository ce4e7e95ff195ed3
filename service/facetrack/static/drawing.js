// What the live page draws on its canvases.

import { VIEWS } from "./facetrack.js";

const COLOURS = ["#4ade80", "#60a5fa", "#fbbf24", "#f472b6", "#f87171", "#2dd4bf"];
const RADIANS = Math.PI / 180;
export const PLOT_MS = 10_000;

export const colourOf = (id) => COLOURS[(id - 1) % COLOURS.length];

export function clear(canvas) {
  const pen = canvas.getContext("2d");
  pen.reset();
  return pen;
}

export function drawFaces(canvas, faces) {
  const pen = clear(canvas);
  const unit = Math.max(canvas.width / canvas.clientWidth, canvas.height / canvas.clientHeight);
  pen.lineWidth = 2.5 * unit;
  pen.lineCap = "round";
  pen.font = `600 ${14 * unit}px system-ui, sans-serif`;
  for (const { id, state, box, angles } of faces) {
    const hidden = state === "occluded";
    pen.strokeStyle = pen.fillStyle = colourOf(id);
    pen.setLineDash(hidden ? [6 * unit, 8 * unit] : []);
    pen.beginPath();
    pen.roundRect(box.x, box.y, box.width, box.height, 8 * unit);
    if (!hidden) traceArrow(pen, box, angles);
    pen.stroke();
    const label = hidden ? `${id} hidden` : `${id}`;
    const [left, top] = [Math.max(box.x, 0), Math.max(box.y - 24 * unit, 0)];
    pen.beginPath();
    pen.roundRect(left, top, pen.measureText(label).width + 14 * unit, 20 * unit, 5 * unit);
    pen.fill();
    pen.fillStyle = "#0e1116";
    pen.fillText(label, left + 7 * unit, top + 15 * unit);
  }
}

function traceArrow(pen, box, { yaw, pitch }) {
  const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
  const right = 0.8 * box.height * Math.sin(yaw * RADIANS) * Math.cos((pitch ?? 0) * RADIANS);
  const down = -0.8 * box.height * Math.sin((pitch ?? 0) * RADIANS);
  pen.moveTo(x, y);
  pen.lineTo(x + right, y + down);
  for (const side of [-0.14, 0.14]) {
    pen.moveTo(x + right, y + down);
    pen.lineTo(x + 0.78 * right + side * down, y + 0.78 * down - side * right);
  }
}

/** `history` holds `{ time, faces }` for each frame, oldest first. */
export function drawPlot(canvas, history) {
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
  history.forEach(({ time, faces }, index) => {
    const x = canvas.width - ((history.at(-1).time - time) / PLOT_MS) * (canvas.width - left);
    for (const { id, angles } of faces.filter((face) => face.state === "tracked")) {
      const line = lines.get(id) ?? { path: new Path2D() };
      line.path[line.last === index - 1 ? "lineTo" : "moveTo"](x, yOf(angles.yaw));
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
export function drawAppearance(canvas, sheet, mirror) {
  const pen = clear(canvas);
  const tile = sheet.height / VIEWS.length;
  const [width, height] = [canvas.width / VIEWS.length, canvas.height / 2];
  if (mirror) pen.setTransform(-1, 0, 0, 1, canvas.width, 0);
  for (let view = 0; view < VIEWS.length; view++) {
    for (const row of [0, 1]) {
      const target = [view * width + 4, row * height + 2, width - 8, height - 4];
      pen.drawImage(sheet, row * tile, view * tile, tile, tile, ...target);
    }
  }
}
