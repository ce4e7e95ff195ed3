// A camera's visits and attention, by local hour and day.

import { pathOf } from "../cameras/state.js";
import { byId, element, keyedList, setChoices, setText } from "../dom.js";
import { dayOf } from "../format.js";
import { poll, read, send, showTrouble } from "../server.js";
import { drawChart } from "./chart.js";
import { coverageOf, described, measuresOf } from "./periods.js";

const [REFRESH_MS, PATIENCE_MS] = [5000, 20_000];
const TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const [form, table, shownMeasure] = ["visits-form", "totals-table", "measure-shown"].map(byId);
const fields = form.elements;
// With no `day`, the last day is today, also after midnight.
let choice = { camera: "", days: "1", day: "" };
let periods = [];
let loading;

function dayAfter(day, days) {
  const date = new Date(`${day}T12:00`);
  date.setDate(date.getDate() + days);
  return dayOf(date);
}

const lastDay = () => choice.day || dayOf(new Date());
const addressOf = (chosen) =>
  `#/visits?${new URLSearchParams(Object.entries(chosen).filter(([, value]) => value))}`;

function query() {
  const [from, to] = [dayAfter(lastDay(), 1 - choice.days), dayAfter(lastDay(), 1)];
  return { from, to, period: choice.days === "1" ? "hour" : "day", tz: TIME_ZONE };
}

function showCells(row, texts, tag) {
  while (row.querySelectorAll(tag).length > texts.length) row.lastChild.remove();
  texts.forEach((text, index) =>
    setText(row.querySelectorAll(tag)[index] ?? row.appendChild(element(tag)), text),
  );
}

const showRows = keyedList(
  table.tBodies[0],
  ({ start, label }) => `${choice.camera} ${start} ${label}`,
  ({ start, label }) => {
    const href = addressOf({ ...choice, days: "1", day: start.slice(0, 10) });
    const node = element(
      "tr",
      {},
      element("th", { scope: "row" }, choice.days === "1" ? label : element("a", { href }, label)),
    );
    const update = ({ coverage, texts }) => {
      node.dataset.watched = coverage.state;
      showCells(node, [coverage.told, ...texts], "td");
    };
    return { node, update };
  },
);

function render() {
  byId("totals").hidden = byId("download").disabled = !periods.length;
  if (!periods.length) return;
  const measures = measuresOf(periods);
  const labels = measures.map(({ label }) => label);
  const sum = (of) => periods.reduce((total, period) => total + of(period), 0);
  const observedS = sum((period) => period.observed_s);
  ["visits", "in-view", "facing"].forEach((name, index) => {
    const { of, told } = measures[index];
    setText(byId(`total-${name}`), observedS ? told(sum(of)) : "–");
  });
  setText(
    byId("total-watched"),
    coverageOf(
      observedS,
      sum((period) => period.elapsedS),
    ).told,
  );
  setChoices(shownMeasure, labels);
  drawChart(byId("chart"), periods, measures[shownMeasure.selectedIndex]);
  showCells(
    table.tHead.rows[0],
    [choice.days === "1" ? "Hour" : "Day", "Watched", ...labels],
    "th",
  );
  const textsOf = (period) =>
    measures.map(({ of, told }) => (period.observed_s ? told(of(period)) : "–"));
  showRows(
    periods
      .filter(({ coverage }) => coverage.state !== "future")
      .map((period) => ({ ...period, texts: textsOf(period) })),
  );
}

function showChoice() {
  fields.days.value = choice.days;
  fields.day.max = dayOf(new Date());
  // A date that is being typed is left alone.
  if (document.activeElement !== fields.day) fields.day.value = lastDay();
  setText(byId("day-label"), choice.days === "1" ? "Day" : "Up to");
  byId("later").disabled = lastDay() >= fields.day.max;
}

/** A camera that has been removed still has its totals, so the address may name one that is not listed. */
async function load(signal) {
  const names = (await read("cameras")).cameras.map(({ name }) => name);
  signal.throwIfAborted();
  choice.camera ||= names[0] ?? "";
  byId("nothing-to-count").hidden = Boolean(choice.camera);
  form.hidden = !choice.camera;
  setChoices(fields.camera, [...new Set([...names, choice.camera])]);
  fields.camera.value = choice.camera;
  showChoice();
  return choice.camera
    ? described(await read(`${pathOf(choice.camera)}/totals`, query(), PATIENCE_MS))
    : [];
}

function restart() {
  loading?.abort();
  const { signal } = (loading = new AbortController());
  const show = (loaded, error = null) => {
    periods = loaded;
    showTrouble(error);
    render();
  };
  showChoice();
  poll({
    load: () => load(signal),
    show,
    fail: (error) => show([], error),
    everyMs: REFRESH_MS,
    signal,
  });
}

function choose(changes) {
  choice = { ...choice, ...changes };
  if (choice.day >= dayOf(new Date())) choice.day = "";
  history.replaceState(null, "", addressOf(choice));
  restart();
}

export function showVisits(parameters, signal) {
  const [camera, days, day] = ["camera", "days", "day"].map((name) => parameters.get(name) ?? "");
  const isOffered = [...fields.days.options].some(({ value }) => value === days);
  choice = { camera, days: isOffered ? days : "1", day: Date.parse(`${day}T12:00`) ? day : "" };
  periods = [];
  render();
  restart();
  signal.addEventListener("abort", () => loading.abort());
}

async function download() {
  const wanted = query();
  const response = await send(
    `${pathOf(choice.camera)}/totals?${new URLSearchParams({ ...wanted, format: "csv" })}`,
  );
  const days = choice.days === "1" ? wanted.from : `${wanted.from}-to-${lastDay()}`;
  const link = element("a", {
    href: URL.createObjectURL(await response.blob()),
    download: `${choice.camera}-${days}.csv`,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

setText(byId("time-zone"), `In this device's time, ${TIME_ZONE.replaceAll("_", " ")}`);
form.onsubmit = (event) => event.preventDefault();
form.onchange = ({ target }) => target.validity.valid && choose({ [target.name]: target.value });
byId("earlier").onclick = () => choose({ day: dayAfter(lastDay(), -choice.days) });
byId("later").onclick = () => choose({ day: dayAfter(lastDay(), +choice.days) });
byId("download").onclick = () => download().catch(showTrouble);
shownMeasure.onchange = render;
addEventListener("resize", () => byId("visits-view").hidden || render());
