// A bar for each period. One that was not watched is hatched, so that it never looks like an empty one.

import { element } from "../dom.js";

// The room that a character of a label needs.
const CHARACTER_PX = 7.5;
// The rest is for the value, and lets hatching show above every bar.
const TALLEST_PERCENT = 88;

export function drawChart(chart, periods, { of, told }) {
  const values = periods.map(of);
  const highest = Math.max(...values);
  const columnPx = chart.clientWidth / periods.length;
  const ticksApart = Math.ceil((3 * CHARACTER_PX) / columnPx);
  const allValuesFit = values.every((value) => told(value).length * CHARACTER_PX < columnPx);
  chart.replaceChildren(
    ...periods.map(({ label, tick, coverage }, index) => {
      const value = values[index];
      const isKnown = ["partly", "watched"].includes(coverage.state);
      const bar = element("div", { className: "bar" });
      bar.style.height = `${(TALLEST_PERCENT * value) / (highest || 1)}%`;
      if (isKnown && (allValuesFit || index === values.indexOf(highest))) {
        bar.append(
          element("span", { className: allValuesFit ? "value" : "value wide" }, told(value)),
        );
      }
      const title = `${label}: ${isKnown ? `${told(value)}, watched ${coverage.told}` : coverage.told}`;
      const below = element("span", { className: "tick" }, index % ticksApart ? "" : tick);
      return element("div", { className: coverage.state, title }, bar, below);
    }),
  );
}
