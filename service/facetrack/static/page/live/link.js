// The live view's session. If the server loses it, another takes its place.

import { connect } from "../../facetrack.js";
import { withKey } from "../key.js";
import { isOutOfReach, pause } from "../server.js";

const RETRY_MS = 1000;
const STALLED_MS = 3000;
// Closed because the session is gone, or the server has a new key.
const REPLACED = [4404, 4401];
const isPassing = (error) => isOutOfReach(error) || error.code === 429 || error.code === 503;

export class Link {
  session = null;
  /** Why no session could be opened, or why the last one failed. */
  error = null;
  #hasFailed = false;
  #isClosed = false;
  #hadSession = false;
  #openingSince = performance.now();
  #troubleSince = null;

  /** `follow(session)` uses a session until it ends. A lost one is replaced once `isNeeded()`. */
  constructor({ follow, isNeeded, onchange }) {
    this.#run(follow, isNeeded, onchange).catch((error) => {
      [this.error, this.#hasFailed] = [error, true];
      this.close();
    });
  }

  async #run(follow, isNeeded, onchange) {
    while (!this.#isClosed) {
      if (!this.#hadSession || this.error || isNeeded()) await this.#open(onchange);
      if (this.#isClosed) return this.close();
      if (this.session) {
        await follow(this.session).catch((error) => {
          if (!REPLACED.includes(error.code)) throw error;
        });
        [this.session, this.#hadSession] = [null, true];
      }
      this.#openingSince = null;
      await pause(this.error ? RETRY_MS : RETRY_MS / 10);
    }
  }

  async #open(onstatus) {
    try {
      this.session = await withKey((key) => {
        this.#openingSince = performance.now();
        return connect({ key, onstatus });
      });
      this.error = null;
    } catch (error) {
      if (!isPassing(error)) throw error;
      this.error = error;
    }
  }

  /** A session's status, or "opening" or "failed". */
  get state() {
    if (this.#hasFailed) return "failed";
    if (this.session) return this.session.status;
    if (this.error) return "reconnecting";
    if (this.#openingSince === null) return "idle";
    return performance.now() - this.#openingSince > STALLED_MS ? "stalled" : "opening";
  }

  get isInTrouble() {
    return ["stalled", "reconnecting"].includes(this.state);
  }

  /** How long it has been seen to be in trouble. */
  get troubleMs() {
    this.#troubleSince = this.isInTrouble ? (this.#troubleSince ?? performance.now()) : null;
    return this.#troubleSince === null ? 0 : performance.now() - this.#troubleSince;
  }

  close() {
    this.#isClosed = true;
    this.session?.close();
    this.session = null;
  }
}
