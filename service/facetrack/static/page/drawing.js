// What is drawn over a picture. A pen's units are the picture's pixels; `unit` is a screen pixel.

const COLOURS = ["#4ade80", "#60a5fa", "#fbbf24", "#f472b6", "#f87171", "#2dd4bf"];
const [INK, ZONE, DRAFT] = ["#0e1116", "#c4b5fd", "#ffffff"];
const RADIANS = Math.PI / 180;

export const colourOf = (id) => COLOURS[(id - 1) % COLOURS.length];

export function clear(canvas) {
  const pen = canvas.getContext("2d");
  pen.reset();
  return pen;
}

function drawLabel(pen, unit, text, x, y) {
  pen.font = `600 ${13 * unit}px system-ui, sans-serif`;
  const width = pen.measureText(text).width + 14 * unit;
  const rightEdge = pen.getTransform().inverse().transformPoint({ x: pen.canvas.width }).x;
  const left = Math.max(Math.min(x, rightEdge - width), 0);
  pen.beginPath();
  pen.roundRect(left, y, width, 20 * unit, 5 * unit);
  pen.fill();
  pen.fillStyle = INK;
  pen.fillText(text, left + 7 * unit, y + 14.5 * unit);
}

function drawDots(pen, points, radius) {
  for (const [x, y] of points) {
    pen.beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.fill();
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

export function drawFace(pen, unit, { id, state, box, angles, landmarks }, isChosen) {
  const hidden = state === "occluded";
  // On a small face, dots and words would cover what they mark.
  const isLarge = box.width > 40 * unit;
  pen.save();
  pen.strokeStyle = pen.fillStyle = colourOf(id);
  pen.lineWidth = (isChosen ? 4 : 2) * unit;
  pen.lineCap = "round";
  pen.setLineDash(hidden ? [6 * unit, 8 * unit] : []);
  pen.beginPath();
  pen.roundRect(box.x, box.y, box.width, box.height, Math.min(8 * unit, box.width / 5));
  if (!hidden) traceArrow(pen, box, angles);
  pen.stroke();
  if (landmarks && !hidden && isLarge) {
    pen.globalAlpha = 0.7;
    drawDots(pen, Object.values(landmarks), 1.75 * unit);
    pen.globalAlpha = 1;
  }
  const label = [id, isChosen && "chosen", hidden && isLarge && "hidden"]
    .filter(Boolean)
    .join(" · ");
  drawLabel(pen, unit, label, box.x, Math.max(box.y - 25 * unit, 0));
  pen.restore();
}

function drawPolygon(pen, unit, corners, colour) {
  pen.strokeStyle = pen.fillStyle = colour;
  pen.lineWidth = 1.5 * unit;
  pen.beginPath();
  corners.forEach((corner) => pen.lineTo(...corner));
  pen.closePath();
  pen.stroke();
  pen.globalAlpha = 0.14;
  pen.fill();
  pen.globalAlpha = 1;
}

export function drawZone(pen, unit, name, corners) {
  drawPolygon(pen, unit, corners, ZONE);
  // At the bottom left, since faces have their labels on top.
  const [x, y] = corners.reduce((best, corner) =>
    corner[0] - corner[1] < best[0] - best[1] ? corner : best,
  );
  drawLabel(pen, unit, name, x + 4 * unit, y - 24 * unit);
}

/** A zone that is being drawn, and the `cursor` that the arrow keys move, if they are in use. */
export function drawDraft(pen, unit, corners, cursor) {
  pen.shadowColor = INK;
  pen.shadowBlur = 4;
  drawPolygon(pen, unit, corners, DRAFT);
  drawDots(pen, corners, 5 * unit);
  if (!cursor) return;
  pen.fillRect(cursor[0] - 12 * unit, cursor[1] - unit, 24 * unit, 2 * unit);
  pen.fillRect(cursor[0] - unit, cursor[1] - 12 * unit, 2 * unit, 24 * unit);
}
