// The browser client of facetrack. It has no dependencies:
//
//   import { connect } from "http://127.0.0.1:8000/static/facetrack.js";
//   const session = await connect();
//   session.follow(videoElement, (result) => console.log(result.faces));

export const VIEWS = ["full_left", "half_left", "frontal", "half_right", "full_right"];

const RETRIED = new Set([1005, 1006, 1012, 1013, 4408]);
const DROPPED = {
  type: "error",
  dropped: 0,
  code: "dropped",
  message: "a newer frame replaced this one",
};
const JPEG_QUALITY = 0.85;
const REQUEST_MS = 15_000;
// With no answer for this long a stream is stalled, and for this long its connection is replaced.
const [STALLED_MS, DEAD_MS] = [3000, 20_000];
// A frame gets more time than that to be uploaded, at this rate.
const SLOWEST_BYTES_PER_MS = 16;
const CHECK_MS = 250;
const PROBE_MS = 3000;
const HIDDEN_FRAME_MS = 50;
const MAX_IN_FLIGHT = 16;

/** `code` is an HTTP status or a close code, or undefined if the server is out of reach. */
export class FacetrackError extends Error {
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

function authorise(headers, secret) {
  try {
    // A header holds bytes, and the server reads a secret as UTF-8.
    const bytes = String.fromCharCode(...new TextEncoder().encode(secret));
    headers.set("Authorization", `Bearer ${bytes}`);
  } catch {
    throw new FacetrackError("the key is wrong: it holds a control character", 401);
  }
}

/** `fetch` with a key or token and a time limit. Anything but success is a FacetrackError. */
export async function request(url, secret, init = {}) {
  const headers = new Headers(init.headers);
  if (secret) authorise(headers, secret);
  const options = { signal: AbortSignal.timeout(REQUEST_MS), ...init, headers };
  const response = await fetch(url, options).catch(({ name }) => {
    if (name === "TimeoutError") throw new FacetrackError("the server does not answer");
    throw new FacetrackError("cannot reach the server, or it does not allow this page's origin");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new FacetrackError(
    body.detail ?? `the server answered ${response.status}`,
    response.status,
  );
}

/**
 * Opens a stream on a new session with `options`, or on a `session` that your backend created.
 * `onstatus` hears each change of the session's `status`.
 */
export async function connect({ url, key, options = {}, session, onstatus = () => {} } = {}) {
  const base = url
    ? new URL(url.replace(/\/*$/, "/"), location.href)
    : new URL("..", import.meta.url);
  const init = { method: "POST", body: JSON.stringify(options) };
  const created = session ?? (await (await request(new URL("sessions", base), key, init)).json());
  return new Session(base, created, onstatus);
}

/** A face as it appears in a mirrored picture that is `width` pixels wide. */
export function mirrored(face, width) {
  const opposite = (view) => VIEWS[VIEWS.length - 1 - VIEWS.indexOf(view)];
  const flipped = ([x, y]) => [width - x, y];
  const { yaw, pitch, roll } = face.angles;
  const { landmarks } = face;
  const posterior = Object.fromEntries(VIEWS.map((v) => [v, face.pose.posterior[opposite(v)]]));
  return {
    ...face,
    box: { ...face.box, x: width - face.box.x - face.box.width },
    pose: { view: opposite(face.pose.view), posterior },
    angles: { yaw: -yaw, pitch, roll: roll === null ? null : -roll },
    landmarks: landmarks && {
      left_eye: flipped(landmarks.right_eye),
      right_eye: flipped(landmarks.left_eye),
      nose: flipped(landmarks.nose),
      left_mouth: flipped(landmarks.right_mouth),
      right_mouth: flipped(landmarks.left_mouth),
    },
  };
}

function capture(source, canvas) {
  canvas.width = source.videoWidth ?? source.naturalWidth ?? source.width;
  canvas.height = source.videoHeight ?? source.naturalHeight ?? source.height;
  canvas.getContext("2d").drawImage(source, 0, 0);
  return canvas;
}

/** `toBlob` waits for idle time, which a busy or hidden tab gets about once a second. */
function encode(canvas) {
  const text = atob(canvas.toDataURL("image/jpeg", JPEG_QUALITY).split(",")[1]);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

/** Calls `tick` while the tab is hidden, when a page's timers are slowed but a worker's are not. */
function whileHidden(tick, signal) {
  const script = new Blob([`setInterval(() => postMessage(0), ${HIDDEN_FRAME_MS})`], {
    type: "text/javascript",
  });
  const address = URL.createObjectURL(script);
  let worker;
  const update = () => {
    worker?.terminate();
    if (signal.aborted) URL.revokeObjectURL(address);
    else if (document.hidden) worker = Object.assign(new Worker(address), { onmessage: tick });
  };
  document.addEventListener("visibilitychange", update, { signal });
  signal.addEventListener("abort", update);
  update();
}

/** Calls `onframe` with each new frame's time in ms: a recording's own, or else the page's. */
function eachFrame(video, onframe, signal) {
  const offer = (seconds) => onframe(video.srcObject ? performance.now() : 1000 * seconds);
  const presented = (_, { mediaTime }) => {
    if (signal.aborted) return;
    video.requestVideoFrameCallback(presented);
    if (!document.hidden) offer(mediaTime);
  };
  video.requestVideoFrameCallback(presented);
  let position = video.currentTime;
  whileHidden(() => {
    const [track] = video.srcObject?.getVideoTracks?.() ?? [];
    const hasPicture =
      video.videoWidth && video.readyState >= video.HAVE_CURRENT_DATA && !track?.muted;
    if (hasPicture && !video.paused && video.currentTime !== position) {
      offer((position = video.currentTime));
    }
  }, signal);
}

/** Enough frames in flight to fill the round trip, and one more: any others would only queue. */
class FlowControl {
  inFlight = 0;
  #limit = 2;
  #shortestDelayMs = Infinity;
  #answeredAt = []; // in the last second

  get isFull() {
    return this.inFlight >= this.#limit;
  }

  measure(delayMs) {
    const now = performance.now();
    this.#shortestDelayMs = Math.min(this.#shortestDelayMs, delayMs);
    this.#answeredAt = [...this.#answeredAt.filter((time) => now - time < 1000), now];
    const perMs =
      this.#answeredAt.length / Math.max(now - this.#answeredAt[0], this.#shortestDelayMs);
    this.#limit = Math.min(Math.ceil(perMs * this.#shortestDelayMs) + 1, MAX_IN_FLIGHT);
  }
}

class Session {
  #base;
  #onstatus;
  #reported = "connecting";
  #socket = null;
  #unanswered = [];
  #silentSince = 0;
  #breaks = 0; // of the connection with frames waiting, since the last answer
  #retry = null;
  #checks = setInterval(() => this.#check(), CHECK_MS);
  #end = new AbortController(); // its reason is a FacetrackError
  #canvas = document.createElement("canvas");

  constructor(base, created, onstatus) {
    this.id = created.id;
    this.token = created.token;
    this.#base = base;
    this.#onstatus = onstatus;
    this.#open();
  }

  /** "connecting", "connected", "stalled", "reconnecting", "idle" or "closed". */
  get status() {
    if (this.#end.signal.aborted) return "closed";
    if (this.#breaks) return "reconnecting";
    if (this.#silentMs > STALLED_MS) return "stalled";
    if (!this.#socket) return "idle";
    return this.#socket.readyState === WebSocket.CONNECTING ? "connecting" : "connected";
  }

  get #silentMs() {
    return this.#unanswered.length ? performance.now() - this.#silentSince : 0;
  }

  #report() {
    const { status } = this;
    if (status !== this.#reported) this.#onstatus((this.#reported = status));
  }

  /** A broken network closes nothing for minutes, and another replica may be well. */
  #check() {
    const { size, byteLength } = this.#unanswered[0]?.image ?? {};
    const uploadMs = (size ?? byteLength ?? 0) / SLOWEST_BYTES_PER_MS;
    if (this.#silentMs > DEAD_MS + uploadMs && this.#socket?.readyState === WebSocket.OPEN) {
      Object.assign(this.#socket, { onmessage: null, onclose: null }).close();
      this.#closed({ code: 1006 });
    }
    this.#report();
  }

  #url(path = "") {
    return new URL(`sessions/${this.id}${path}`, this.#base);
  }

  #open() {
    this.#retry = null;
    const address = this.#url("/stream?bad_label=refuse").href.replace(/^http/, "ws");
    const socket = (this.#socket = new WebSocket(address, ["facetrack", `bearer.${this.token}`]));
    socket.onopen = () => {
      this.#silentSince = performance.now();
      this.#unanswered.forEach((frame) => this.#send(frame));
      this.#report();
    };
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = (event) => this.#closed(event);
  }

  #closed({ code, reason }) {
    if (!RETRIED.has(code)) {
      return this.#fail(new FacetrackError(reason || `closed with code ${code}`, code));
    }
    this.#socket = null;
    // A connection would keep an idle session from expiring, so only a frame opens one.
    if (this.#unanswered.length) {
      const pauseMs = this.#breaks++ && Math.min(50 * 2 ** this.#breaks, 2000);
      this.#retry = setTimeout(() => this.#open(), pauseMs);
    }
    this.#report();
  }

  #receive(answer) {
    this.#breaks = 0;
    this.#silentSince = performance.now();
    if (answer.frame === null) return; // to a label; its image is still to be answered
    this.#unanswered.splice(0, answer.dropped).forEach(({ tag, resolve }, index) => {
      resolve({ ...DROPPED, frame: answer.frame - answer.dropped + index, tag });
    });
    this.#unanswered.shift()?.resolve(answer);
    this.#report();
  }

  #send({ label, image }) {
    if (label !== "{}") this.#socket.send(label);
    this.#socket.send(image);
  }

  #fail(error) {
    if (this.#end.signal.aborted) return;
    this.#end.abort(error);
    clearInterval(this.#checks);
    clearTimeout(this.#retry);
    this.#socket?.close();
    for (const frame of this.#unanswered.splice(0)) frame.reject(error);
    this.#report();
  }

  #submit(image, timestampMs, tag) {
    this.#end.signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const label = JSON.stringify({ timestamp_ms: timestampMs, tag });
      const frame = { label, image, tag: tag ?? null, resolve, reject };
      if (this.#unanswered.push(frame) === 1) this.#silentSince = performance.now();
      if (this.#socket?.readyState === WebSocket.OPEN) this.#send(frame);
      else if (!this.#socket && !this.#retry) this.#open();
    });
  }

  /** Resolves to the answer for a Blob, a video's current frame, an image or a canvas. */
  async track(source, { timestampMs, tag } = {}) {
    const image = source instanceof Blob ? source : encode(capture(source, this.#canvas));
    return this.#submit(image, timestampMs, tag);
  }

  /**
   * Tracks a video's frames, as many as the server keeps up with, or only those whose time in ms
   * is `wanted`. `onresult` gets each result, its delay in ms, and a canvas that holds its picture
   * until `onresult` returns. Resolves on `close`, and rejects if the session ends otherwise.
   */
  async follow(video, onresult, { wanted = () => true } = {}) {
    const [following, flow, spareCanvases] = [new AbortController(), new FlowControl(), []];
    const { signal } = following;
    const offer = async (timestampMs) => {
      if (flow.isFull || !wanted(timestampMs)) return;
      const started = performance.now();
      const picture = capture(video, spareCanvases.pop() ?? document.createElement("canvas"));
      flow.inFlight++;
      const answer = await this.#submit(encode(picture), timestampMs);
      flow.inFlight--;
      if (answer.type === "result") {
        const delayMs = performance.now() - started;
        flow.measure(delayMs);
        if (!signal.aborted) onresult(answer, delayMs, picture);
      } else if (answer.code !== DROPPED.code) {
        throw new FacetrackError(answer.message, answer.code);
      }
      spareCanvases.push(picture);
    };
    const probes = setInterval(() => this.#probe(), PROBE_MS);
    try {
      this.#end.signal.throwIfAborted();
      await new Promise((_, reject) => {
        const ended = this.#end.signal;
        ended.addEventListener("abort", () => reject(ended.reason), { signal });
        eachFrame(video, (timestampMs) => offer(timestampMs).catch(reject), signal);
      });
    } catch (error) {
      if (error.code !== 1000) throw error;
    } finally {
      following.abort();
      clearInterval(probes);
    }
  }

  /** With no connection, nothing else tells that the session is gone. Asking does not renew it. */
  async #probe() {
    if (this.status !== "idle") return;
    await this.info().catch(
      ({ code, message }) => code === 404 && this.#fail(new FacetrackError(message, 4404)),
    );
  }

  /** The frame count, the faces and their summaries. */
  async info() {
    return (await request(this.#url(), this.token)).json();
  }

  /** A PNG Blob of what a face's model has learned. */
  async appearance(faceId) {
    return (await request(this.#url(`/faces/${faceId}/appearance.png`), this.token)).blob();
  }

  /** Ends the stream and erases the session, unless another connection has taken it over. */
  async close() {
    this.#fail(new FacetrackError("closed", 1000));
    if (this.#end.signal.reason.code === 4409) return;
    // If this fails, the session expires by itself.
    await request(this.#url(), this.token, { method: "DELETE", keepalive: true }).catch(() => {});
  }
}
