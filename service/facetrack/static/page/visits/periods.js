// The server's totals, as the chart and the table show them.

import { duration } from "../format.js";

// A period that was watched for less than this share is marked, since its totals are too low.
const WHOLE_SHARE = 0.95;
// The totals of the present period are behind by up to this.
const LAG_S = 2;

const count = (number) => number.toLocaleString();

/** What can be shown of each period: `of(period)` is a number, and `told(number)` its text. */
export function measuresOf([{ zones = {}, targets = {} } = {}]) {
  const ofPlaces = (kind, names, visits, seconds) =>
    names.flatMap((name) => [
      { label: `${visits} “${name}”`, of: (period) => period[kind][name].visits, told: count },
      { label: `${seconds} “${name}”`, of: (period) => period[kind][name].seconds, told: duration },
    ]);
  return [
    { label: "Visits", of: (period) => period.visits, told: count },
    { label: "Time in view", of: (period) => period.in_view_s, told: duration },
    { label: "Time facing the camera", of: (period) => period.facing_s, told: duration },
    ...ofPlaces("zones", Object.keys(zones), "Stood in", "Time in"),
    ...ofPlaces("targets", Object.keys(targets), "Looked at", "Time looking at"),
  ];
}

/** `state` is "future", "unwatched", "partly" or "watched", and `told` is the share in words. */
export function coverageOf(observedS, elapsedS) {
  if (elapsedS <= 0 && !observedS) return { state: "future", told: "–" };
  if (!observedS) return { state: "unwatched", told: "not watched" };
  const share = Math.min(observedS / Math.max(elapsedS, 1), 1);
  return {
    state: share < WHOLE_SHARE ? "partly" : "watched",
    told: share < 0.01 ? "under 1%" : `${Math.round(100 * share)}%`,
  };
}

function labelsOf(start, isHourly) {
  if (isHourly) return { label: start.slice(11, 16), tick: start.slice(11, 13) };
  const date = new Date(`${start.slice(0, 10)}T12:00`);
  return {
    label: date.toLocaleDateString([], { weekday: "short", day: "numeric", month: "short" }),
    tick: `${date.getDate()}`,
  };
}

/** Each period, with its `label`, a shorter `tick`, the seconds that have passed, and its `coverage`. */
export function described({ period, periods }) {
  const now = Date.now() - 1000 * LAG_S;
  const rows = periods.map((each) => {
    const elapsedS = Math.max(Math.min(new Date(each.end), now) - new Date(each.start), 0) / 1000;
    return {
      ...each,
      ...labelsOf(each.start, period === "hour"),
      elapsedS,
      coverage: coverageOf(each.observed_s, elapsedS),
    };
  });
  // When the clocks go back, an hour comes twice.
  return rows.map((row, index) =>
    row.label === rows[index - 1]?.label ? { ...row, label: `${row.label} again` } : row,
  );
}
