// Setting a target, by measuring where a head points while its owner looks at it.

import { byId, onSubmit, setChoices, setText } from "../dom.js";
import { sentence } from "../format.js";
import { pause } from "../server.js";
import { including } from "./state.js";

const [TURNING_S, LOOKING_S] = [3, 4];
const LEAST_LOOKS = 3;
// Others stand elsewhere, and turn their eyes more or their heads less.
const MARGIN_DEGREES = 10;
// At each end, this share of the looks is taken for glances away.
const STRAY_SHARE = 0.1;

function rangeOf(degrees) {
  const sorted = degrees.filter((each) => each !== null).sort((a, b) => a - b);
  if (!sorted.length) return ["", ""];
  const stray = Math.floor(STRAY_SHARE * sorted.length);
  const [low, high] = [sorted[stray] - MARGIN_DEGREES, sorted.at(-1 - stray) + MARGIN_DEGREES];
  return [Math.max(Math.floor(low), -90), Math.min(Math.ceil(high), 90)];
}

/** The angles of the chosen face, or else of the only one, in each of `results`. */
function looksIn(results, chosenId) {
  const seen = results.map(({ faces }) => faces.filter(({ state }) => state === "tracked"));
  const wasChosen = seen.flat().some(({ id }) => id === chosenId);
  if (!wasChosen && seen.some((faces) => faces.length > 1)) {
    throw new Error(
      "several faces were in view: choose the one who is looking, by its box or in the list, and measure again",
    );
  }
  const looks = seen.flat().filter(({ id }) => !wasChosen || id === chosenId);
  if (looks.length < LEAST_LOOKS) {
    throw new Error(
      "no face was seen for long enough: the camera must see it while it looks at the target",
    );
  }
  return looks.map(({ angles }) => angles);
}

function typedRange(name, low, high) {
  if (!low.value && !high.value) return null;
  if (!low.value || !high.value) throw new Error(`give both ends of the ${name}, or neither`);
  return [low.valueAsNumber, high.valueAsNumber].sort((a, b) => a - b);
}

export function targetEditor(chosenId, save) {
  const [form, progress] = [byId("target-form"), byId("measuring")];
  const [fields, problem] = [form.elements, form.querySelector(".problem")];
  // While measuring, the results by frame number.
  let heard = null;

  async function countDown(seconds, text, mine) {
    for (let left = seconds; left > 0 && heard === mine; left--) {
      setText(progress, `${text} ${left}`);
      await pause(1000);
    }
  }

  async function measure() {
    const mine = (heard = new Map());
    setText(problem, "");
    await countDown(TURNING_S, "Turn to the target…", mine);
    mine.clear();
    await countDown(LOOKING_S, "Keep looking at it…", mine);
    if (heard !== mine) return;
    heard = null;
    setText(progress, "");
    const looks = looksIn([...mine.values()], chosenId());
    [fields.yawLow.value, fields.yawHigh.value] = rangeOf(looks.map(({ yaw }) => yaw));
    [fields.pitchLow.value, fields.pitchHigh.value] = rangeOf(looks.map(({ pitch }) => pitch));
    setText(progress, "Measured. Name the target, and save it.");
    fields.target.focus();
  }

  byId("measure").onclick = () =>
    measure().catch(({ message }) => setText(problem, sentence(message)));
  form.onreset = () => {
    if (!form.hidden) byId("add-target").focus();
    [heard, form.hidden] = [null, true];
    setText(progress, "");
  };
  onSubmit(form, async ({ target, zone, yawLow, yawHigh, pitchLow, pitchHigh }) => {
    const [yaw, pitch] = [
      typedRange("yaw", yawLow, yawHigh),
      typedRange("pitch", pitchLow, pitchHigh),
    ];
    await save(({ targets }) => ({
      targets: including(targets, target.value.trim(), { yaw, pitch, zone: zone.value || null }),
    }));
    form.reset();
  });

  return {
    hear: (result) => heard?.set(result.frame, result),
    offer: (zones) => setChoices(fields.zone, zones, (zone) => `in ${zone}`),
    close: () => form.reset(),
    open() {
      form.hidden = false;
      byId("measure").focus();
    },
  };
}
