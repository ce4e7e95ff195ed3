// The event log, newest first. New events arrive at the top, and scrolling down loads older ones.

import { byId, element, setChoices } from "./dom.js";
import { duration, moment, places, sentence } from "./format.js";
import { poll, read, showTrouble } from "./server.js";

const [PAGE, MOST_NEW, MOST_KEPT] = [50, 500, 1000];
const REFRESH_MS = 1500;
const [list, filter, olderButton] = ["events", "events-camera", "older"].map(byId);

function ending({ face_id: id, merged_into: earlier, summary }) {
  if (earlier) return `Face ${id} proved to be face ${earlier}`;
  if (!summary) return `Face ${id}'s visit ended`;
  const seconds = [
    `${duration(summary.in_view_s)} in view`,
    `${duration(summary.facing_s)} facing`,
    ...places(summary),
  ];
  return `Face ${id}'s visit ended: ${seconds.join(", ")}`;
}

const STORIES = {
  appeared: ({ face_id: id }) => `Face ${id} appeared`,
  lost: ({ face_id: id }) => `Face ${id} went out of view`,
  returned: ({ face_id: id }) => `Face ${id} came back`,
  ended: ending,
  camera_up: () => "The camera is up",
  camera_down: ({ error }) => `The camera is down. ${sentence(error ?? "")}`,
};
const TONES = { camera_up: "good", camera_down: "bad" };

function row(event) {
  const { time, camera, session, type, cursor } = event;
  const story = element("span", {}, STORIES[type]?.(event) ?? type);
  const node = element(
    "li",
    {},
    element("time", { dateTime: time }, moment(time)),
    element("b", {}, camera ?? `Stream ${session.slice(0, 8)}`),
    story,
  );
  story.dataset.tone = TONES[type] ?? "";
  node.dataset.cursor = cursor;
  return node;
}

function follow(camera, signal) {
  // Where reading goes on from, at each end. Null before the first page.
  let [after, before] = [null, null];
  let isLoadingOlder = false;
  const readOlder = (cursor) =>
    read("events", { camera, order: "newest", before: cursor, limit: PAGE });
  const end = new IntersectionObserver((entries) => entries.at(-1).isIntersecting && showOlder(), {
    rootMargin: "200px",
  });

  function append({ events, next_cursor: next }) {
    list.append(...events.map(row));
    [before, olderButton.hidden] = [next, events.length < PAGE];
    // Observing afresh tells whether the end is still in sight.
    end.disconnect();
    end.observe(olderButton);
  }

  async function showOlder() {
    if (isLoadingOlder) return;
    isLoadingOlder = true;
    const from = before;
    const page = await readOlder(from).catch(
      (error) => void (signal.aborted || showTrouble(error)),
    );
    isLoadingOlder = false;
    if (page && !signal.aborted && from === before) append(page);
  }

  function show(page) {
    showTrouble(null);
    if (after === null) {
      list.replaceChildren();
      list.hidden = false;
      after = page.events[0]?.cursor ?? "";
      return append(page);
    }
    list.prepend(...page.events.map(row).reverse());
    // After a long absence, reading the newest page is quicker than catching up.
    after = page.events.length < MOST_NEW ? page.next_cursor : null;
    if (list.children.length > MOST_KEPT && !scrollY) {
      [...list.children].slice(MOST_KEPT).forEach((node) => node.remove());
      [before, olderButton.hidden] = [list.lastChild.dataset.cursor, false];
    }
  }

  function fail(error) {
    if (error.code === 410) after = null;
    else showTrouble(error);
  }

  list.hidden = olderButton.hidden = true;
  olderButton.onclick = showOlder;
  signal.addEventListener("abort", () => end.disconnect());
  const load = () =>
    after === null ? readOlder("") : read("events", { camera, after, limit: MOST_NEW });
  poll({ load, show, fail, everyMs: REFRESH_MS, signal });
}

export function showEvents(parameters, signal) {
  let following;
  const offer = (names) =>
    setChoices(filter, [...new Set([...names, filter.value])].filter(Boolean));
  const restart = () => {
    following?.abort();
    following = new AbortController();
    follow(filter.value, following.signal);
  };
  const camera = parameters.get("camera") ?? "";
  setChoices(filter, camera ? [camera] : []);
  filter.value = camera;
  filter.onchange = () => {
    history.replaceState(null, "", `#/events?${new URLSearchParams({ camera: filter.value })}`);
    restart();
  };
  restart();
  signal.addEventListener("abort", () => following.abort());
  // The list of events tells of any failure.
  poll({
    load: () => read("cameras"),
    show: ({ cameras }) => offer(cameras.map(({ name }) => name)),
    fail() {},
    everyMs: 10_000,
    signal,
  });
}
