// A file's results so far. What has been tracked is replayed from here, so no second counts twice.

// The server counts the time between two frames that are no further apart than this.
const COUNTED_GAP_MS = 1000;
const SAME_FRAME_MS = 2;

export class Watched {
  #results = []; // in order of time

  #indexAfter(timeMs) {
    let [low, high] = [0, this.#results.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.#results[middle].timestamp_ms <= timeMs + SAME_FRAME_MS) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  add(result) {
    this.#results.splice(this.#indexAfter(result.timestamp_ms), 0, result);
  }

  /** The result for that very frame, if it was tracked. */
  at(timeMs) {
    const result = this.#results[this.#indexAfter(timeMs) - 1];
    return result?.timestamp_ms >= timeMs - SAME_FRAME_MS ? result : null;
  }

  /** Whether that moment has been counted. */
  covers(timeMs) {
    const index = this.#indexAfter(timeMs);
    const gapMs = this.#results[index]?.timestamp_ms - this.#results[index - 1]?.timestamp_ms;
    return gapMs <= COUNTED_GAP_MS || this.at(timeMs) !== null;
  }
}
