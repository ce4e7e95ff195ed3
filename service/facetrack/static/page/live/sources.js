// What plays in the live view's video element: the webcam, or a file.

const SKIPPED_DAMAGE_S = 2;

class Source {
  problem = null;
  isReady = false;
  #openedAt = performance.now();
  #closing = new AbortController();

  constructor(video) {
    this.video = video;
    this.on("loadeddata", () => (this.isReady = video.videoWidth > 0));
  }

  get openingMs() {
    return performance.now() - this.#openedAt;
  }

  get signal() {
    return this.#closing.signal;
  }

  on(type, listener) {
    this.video.addEventListener(type, listener, { signal: this.signal });
  }

  /** A `play` that a pause overtakes is rejected, and so is one whose file has an `error`. */
  play() {
    this.video.play().catch(() => {});
  }

  close() {
    this.#closing.abort();
    this.video.removeAttribute("src");
    this.video.srcObject = null;
  }
}

export class Webcam extends Source {
  isFile = false;

  constructor(video) {
    super(video);
    // Phones pause it for a call, and nothing else would start it again.
    this.on("pause", () => this.play());
    if (!navigator.mediaDevices) this.problem = "insecure";
    else {
      this.#open().catch(
        ({ name }) => (this.problem = name === "NotAllowedError" ? "blocked" : "no-camera"),
      );
    }
  }

  async #open() {
    const stream = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user" } });
    const [track] = stream.getVideoTracks();
    if (this.signal.aborted) return track.stop();
    this.signal.addEventListener("abort", () => track.stop());
    track.onended = () => (this.problem = "unplugged");
    this.video.srcObject = stream;
    this.play();
  }
}

/** It plays when the user wants it to and `mustWait` gives no reason against. */
export class Recording extends Source {
  isFile = true;
  isWanted = true;
  lengthS = 0;
  #mustWait;
  #pausedItself = false;

  constructor(video, file, mustWait) {
    super(video);
    this.name = file.name;
    this.#mustWait = mustWait;
    const address = (video.src = URL.createObjectURL(file));
    this.signal.addEventListener("abort", () => URL.revokeObjectURL(address));
    // Browsers play the sound of a file whose picture they cannot decode.
    this.on("loadedmetadata", () => (this.problem = video.videoWidth ? null : "no-picture"));
    this.on("error", () => {
      this.problem ??= this.isReady ? "damaged" : "unreadable";
      this.isWanted = false;
    });
    // What a browser has recorded states no length.
    const measure = () =>
      (this.lengthS = Number.isFinite(video.duration)
        ? video.duration
        : Math.max(this.lengthS, video.currentTime));
    this.on("durationchange", measure);
    this.on("timeupdate", measure);
    // The keyboard's media keys and the file's end also play and pause it.
    this.on("play", () => (this.isWanted ||= !video.paused));
    this.on("pause", () => {
      const isWaiting = this.#pausedItself || document.hidden;
      this.#pausedItself = false;
      if (video.ended || !isWaiting) this.isWanted = false;
    });
  }

  get positionS() {
    return this.video.currentTime;
  }

  get isPaused() {
    return this.video.paused;
  }

  get hasEnded() {
    return this.video.ended;
  }

  /** Plays or pauses, to suit. */
  update() {
    const shouldPlay = this.isWanted && this.isReady && !this.problem && !this.#mustWait();
    if (shouldPlay && this.isPaused && !this.hasEnded) this.play();
    else if (!shouldPlay && !this.isPaused) {
      this.#pausedItself = true;
      this.video.pause();
    }
  }

  toggle() {
    this.isWanted = !this.isWanted;
    if (this.problem) this.seek(this.positionS + SKIPPED_DAMAGE_S);
    else if (this.hasEnded) this.seek(0);
    this.update();
  }

  seek(seconds) {
    if (this.video.error) this.video.load();
    this.video.currentTime = seconds;
  }
}
