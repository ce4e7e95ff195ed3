// One source being tracked, from Start to Stop: what is sent, and what is known of the picture shown.

import { duration, moment } from "../format.js";
import { Link } from "./link.js";
import { PLOT_MS } from "./panels.js";
import { People } from "./people.js";
import { Watched } from "./watched.js";

const REPORTED_GAP_MS = 2000;
const FIGURES_MS = 1500;

export class Run {
  link = null;
  people = new People();
  /** The results that were shown in the last seconds; the last is that of the picture on the stage. */
  history = [];
  /** When each recent result came, and its delay. */
  answers = [];
  isReplay = false;
  note = "";
  #stage;
  #onchange;
  #watched = new Watched();
  #sheet = null;
  #askedAbout = null;
  #sessions = 0;
  #pictureAt = performance.now();
  #soughtAt = 0;
  #lastSentMs = null;
  #lastResult = null;
  #linkState = null;

  constructor(source, stage, onchange) {
    [this.source, this.#stage, this.#onchange] = [source, stage, onchange];
    source.on("seeking", () => {
      [this.#soughtAt, this.#lastSentMs] = [performance.now(), null];
      this.clearPicture();
    });
    this.#watchPictures();
  }

  /** How long it is since the source gave a picture. */
  get silentMs() {
    return performance.now() - this.#pictureAt;
  }

  /** The chosen face's learned appearance. */
  get sheet() {
    return this.#sheet?.id === this.people.chosenId ? this.#sheet.image : null;
  }

  /** Acts on what has changed in the source and the link. */
  update() {
    const { source } = this;
    if (source.isReady && !this.link) {
      const isNeeded = () => !source.isFile || source.isWanted;
      this.link = new Link({
        follow: (session) => this.#follow(session),
        isNeeded,
        onchange: this.#onchange,
      });
    }
    if (source.problem && !source.isFile) this.link?.close();
    const [before, now] = [this.#linkState, (this.#linkState = this.link?.state)];
    if (now !== before && now === "idle" && source.isPaused) this.clearPicture();
    // What played while the server was silent is played again.
    if (this.link?.isInTrouble && this.#lastSentMs !== null) source.seek(this.#lastSentMs / 1000);
    if (source.video.paused) this.#pictureAt = performance.now();
    source.update?.();
  }

  #follow(session) {
    if (this.#sessions++) {
      this.note =
        "The server no longer had this session, as after a restart or a long pause. " +
        `Tracking went on in a new one at ${moment(Date.now())}, with new face numbers.`;
      this.people = new People();
      this.#watched = new Watched();
      this.#sheet = this.#lastResult = null;
      this.clearPicture();
    }
    const wanted = (timeMs) => {
      if (!this.source.isFile) return true;
      if (this.source.isPaused || this.#watched.covers(timeMs)) return false;
      this.#lastSentMs = timeMs;
      return true;
    };
    return session.follow(this.source.video, (...answer) => this.#hear(...answer), { wanted });
  }

  #hear(result, delayMs, picture) {
    const at = (this.#pictureAt = performance.now());
    const gapMs = result.timestamp_ms - this.#lastResult?.timestamp_ms;
    if (this.source.isFile) this.#watched.add(result);
    else if (gapMs > REPORTED_GAP_MS) {
      this.note = `Nothing was tracked for ${duration(gapMs / 1000)}, until ${moment(Date.now())}.`;
    }
    this.#lastResult = result;
    this.people.hear(result.events);
    this.answers = [
      ...this.answers.filter((answer) => at - answer.at < FIGURES_MS),
      { at, delayMs },
    ];
    if (at - delayMs > this.#soughtAt) this.#show(result, picture, false);
  }

  /** Notes that the source is alive, and shows a frame that was tracked before with its result. */
  #watchPictures() {
    const { video, signal } = this.source;
    video.requestVideoFrameCallback((_, { mediaTime }) => {
      if (signal.aborted) return;
      this.#watchPictures();
      this.#pictureAt = performance.now();
      const result = this.#watched.at(1000 * mediaTime);
      if (result) this.#show(result, video, true);
    });
  }

  #show(result, picture, isReplay) {
    const faces = result.faces.map((face) => ({ ...face, id: this.people.finalId(face.id) }));
    const recent = this.history.filter((old) => result.timestamp_ms - old.timestamp_ms < PLOT_MS);
    [this.history, this.isReplay] = [[...recent, { ...result, faces }], isReplay];
    this.people.see(faces);
    this.#stage.setPicture(picture);
    this.#onchange();
  }

  clearPicture() {
    [this.history, this.answers] = [[], []];
    this.#stage.setPicture(null);
  }

  /** Asks for the summaries and the chosen face's appearance, if they can have changed. */
  async refresh() {
    const [session, people, id] = [this.link?.session, this.people, this.people.chosenId];
    const subject = `${session?.id} ${this.#lastResult?.frame} ${id}`;
    if (!session || this.link.isInTrouble || subject === this.#askedAbout) return;
    this.#askedAbout = subject;
    // The face can end, or the server go, at any moment: the status tells of that.
    const asked = [session.info(), id && session.appearance(id).then(createImageBitmap)];
    const [info, image] = (await Promise.allSettled(asked)).map(({ value }) => value);
    if (info) people.update(info.summaries);
    if (image && people === this.people && id === people.chosenId) this.#sheet = { id, image };
    this.#onchange();
  }

  close() {
    this.link?.close();
    this.source.close();
    this.clearPicture();
  }
}
