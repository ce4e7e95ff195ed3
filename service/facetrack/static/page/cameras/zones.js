// Drawing a zone on a camera's picture, by pointer or by keyboard.

import { byId, onSubmit, setText } from "../dom.js";
import { counted } from "../format.js";
import { including } from "./state.js";

const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
// In fractions of the picture. With Shift, a key moves by the fine step.
const [STEP, FINE_STEP] = [0.05, 0.01];
const LEAST_AREA = 1e-4;

const onPicture = (point) =>
  point.map((share) => Number(Math.min(Math.max(share, 0), 1).toFixed(4)));

/** Twice the signed area of a triangle. */
const turn = ([ax, ay], [bx, by], [cx, cy]) => (bx - ax) * (cy - ay) - (by - ay) * (cx - ax);

function check(corners) {
  if (corners.length < 3) throw new Error("mark at least three corners on the picture");
  const sides = corners.map((corner, index) => [corner, corners[(index + 1) % corners.length]]);
  const straddles = ([a, b], [c, d]) => turn(a, b, c) * turn(a, b, d) < 0;
  if (sides.some((one) => sides.some((other) => straddles(one, other) && straddles(other, one)))) {
    throw new Error("the zone's sides cross: mark its corners in order, going round it");
  }
  const area = Math.abs(sides.reduce((sum, side) => sum + turn([0, 0], ...side), 0)) / 2;
  if (area < LEAST_AREA) {
    throw new Error("those corners lie in a line, so nobody could be inside them");
  }
}

export function zoneEditor(screen, stage, save) {
  const form = byId("zone-form");
  let corners = [];
  let cursor = null;

  function render() {
    stage.draw({ draft: form.hidden ? null : { corners, cursor } });
    screen.classList.toggle("drawing", !form.hidden);
    screen.tabIndex = form.hidden ? -1 : 0;
    screen.role = form.hidden ? "group" : "application";
    setText(byId("zone-corners"), `${counted(corners.length, "corner")} marked`);
  }

  function mark(point) {
    // A double click marks one corner.
    if (`${onPicture(point)}` !== `${corners.at(-1)}`) corners.push(onPicture(point));
  }

  screen.addEventListener("click", (event) => {
    const point = stage.pointAt(event);
    if (form.hidden || !point) return;
    mark(point);
    cursor = null;
    render();
  });
  screen.addEventListener("keydown", (event) => {
    const { key, shiftKey } = event;
    if (form.hidden) return;
    const from = cursor ?? corners.at(-1) ?? [0.5, 0.5];
    if (key in MOVES) {
      cursor = onPicture(
        from.map((share, axis) => share + MOVES[key][axis] * (shiftKey ? FINE_STEP : STEP)),
      );
    } else if (key === "Enter" || key === " ") mark((cursor = from));
    else if (key === "Backspace") corners.pop();
    else if (key === "Escape") form.reset();
    else return;
    event.preventDefault();
    render();
  });
  byId("undo-corner").onclick = () => {
    corners.pop();
    render();
  };
  form.onreset = () => {
    if (!form.hidden) byId("add-zone").focus();
    form.hidden = true;
    render();
  };
  onSubmit(form, async ({ zone }) => {
    check(corners);
    await save(({ zones }) => ({ zones: including(zones, zone.value.trim(), corners) }));
    form.reset();
  });

  return {
    isOpen: () => !form.hidden,
    close: () => form.reset(),
    open() {
      [corners, cursor, form.hidden] = [[], null, false];
      render();
      screen.focus();
    },
  };
}
