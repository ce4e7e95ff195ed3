// The browser client of facetrack. It has no dependencies:
//
//   import { connect } from "http://127.0.0.1:8000/static/facetrack.js";
//   const session = await connect();
//   session.follow(videoElement, (result) => console.log(result.faces));

export const VIEWS = ["full_left", "half_left", "frontal", "half_right", "full_right"];

const RETRIED = new Set([1005, 1006, 1012, 1013, 4408]);
const DROPPED = { type: "error", dropped: 0, code: "dropped", message: "a newer frame replaced this one" };

/** `code` is an HTTP status or a close code, or undefined if the server is out of reach. */
export class FacetrackError extends Error {
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

async function request(url, secret, init = {}) {
  const headers = secret ? { Authorization: `Bearer ${secret}` } : {};
  const response = await fetch(url, { ...init, headers }).catch(() => {
    throw new FacetrackError("cannot reach the server, or it does not allow this page's origin");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new FacetrackError(body.detail ?? response.statusText, response.status);
}

/**
 * Opens a stream on a new session with `options`, or on a `session` that your backend created.
 * `onstatus` hears "connected", "reconnecting" and "closed".
 */
export async function connect({ url, key, options = {}, session, onstatus = () => {} } = {}) {
  const base = url ? new URL(url.replace(/\/*$/, "/"), location.href) : new URL("..", import.meta.url);
  const init = { method: "POST", body: JSON.stringify(options) };
  const created = session ?? (await (await request(new URL("sessions", base), key, init)).json());
  return new Session(base, created, onstatus);
}

/** A face as it appears in a mirrored picture that is `width` pixels wide. */
export function mirrored(face, width) {
  const opposite = (view) => VIEWS[VIEWS.length - 1 - VIEWS.indexOf(view)];
  const { yaw, pitch, roll } = face.angles;
  const posterior = Object.fromEntries(VIEWS.map((v) => [v, face.pose.posterior[opposite(v)]]));
  return {
    ...face,
    box: { ...face.box, x: width - face.box.x - face.box.width },
    pose: { view: opposite(face.pose.view), posterior },
    angles: { yaw: -yaw, pitch, roll: roll === null ? null : -roll },
  };
}

class Session {
  #base;
  #onstatus;
  #socket;
  #unanswered = [];
  #attempts = 0;
  #retry = null;
  #failure = null;
  #canvas = document.createElement("canvas");

  constructor(base, created, onstatus) {
    this.id = created.id;
    this.token = created.token;
    this.#base = base;
    this.#onstatus = onstatus;
    this.#open();
  }

  #url(path = "") {
    return new URL(`sessions/${this.id}${path}`, this.#base);
  }

  #open() {
    this.#retry = null;
    if (this.#failure) return;
    const address = this.#url("/stream?bad_label=refuse").href.replace(/^http/, "ws");
    const socket = (this.#socket = new WebSocket(address, ["facetrack", `bearer.${this.token}`]));
    socket.onopen = () => this.#unanswered.forEach((frame) => this.#send(frame));
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = ({ code, reason }) => {
      if (this.#failure) return;
      if (!RETRIED.has(code)) return this.#fail(new FacetrackError(reason || "closed", code));
      this.connected = false;
      // A connection would keep an idle session from expiring, so the next frame opens one.
      this.#socket = null;
      if (this.#unanswered.length) this.#reconnect();
    };
  }

  #reconnect() {
    if (this.#retry) return;
    const pauseMs = this.#attempts++ && Math.min(50 * 2 ** this.#attempts, 2000);
    this.#retry = setTimeout(() => this.#open(), pauseMs);
    this.#onstatus("reconnecting");
  }

  #receive(answer) {
    if (this.#failure) return;
    this.#attempts = 0;
    if (answer.frame === null) return; // to a label; its image is still to be answered
    this.#unanswered.splice(0, answer.dropped).forEach(({ tag, resolve }, index) => {
      resolve({ ...DROPPED, frame: answer.frame - answer.dropped + index, tag });
    });
    this.#unanswered.shift()?.resolve(answer);
    if (this.connected) return;
    this.connected = true;
    this.#onstatus("connected");
  }

  #send({ label, blob }) {
    if (label !== "{}") this.#socket.send(label);
    this.#socket.send(blob);
  }

  #fail(error) {
    this.#failure = error;
    this.connected = false;
    for (const frame of this.#unanswered.splice(0)) frame.reject(error);
    this.#onstatus("closed");
  }

  #capture(source) {
    const canvas = this.#canvas;
    canvas.width = source.videoWidth ?? source.naturalWidth ?? source.width;
    canvas.height = source.videoHeight ?? source.naturalHeight ?? source.height;
    canvas.getContext("2d").drawImage(source, 0, 0);
    return new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.85));
  }

  /** Resolves to the answer for a Blob, a video's current frame, an image or a canvas. */
  async track(source, { timestampMs, tag } = {}) {
    const blob = source instanceof Blob ? source : ((await this.#capture(source)) ?? new Blob());
    if (this.#failure) throw this.#failure;
    return new Promise((resolve, reject) => {
      const label = JSON.stringify({ timestamp_ms: timestampMs, tag });
      const frame = { label, blob, tag: tag ?? null, resolve, reject };
      this.#unanswered.push(frame);
      if (!this.#socket) this.#reconnect();
      else if (this.#socket.readyState === WebSocket.OPEN) this.#send(frame);
    });
  }

  /** Tracks a video's newest frame, again and again, until `close`. Rejects if the stream fails. */
  async follow(video, onresult) {
    try {
      while (true) {
        await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
        const started = performance.now();
        const answer = await this.track(video, { timestampMs: started });
        if (answer.code === DROPPED.code) continue;
        if (answer.type === "error") throw new FacetrackError(answer.message, answer.code);
        onresult(answer, performance.now() - started);
      }
    } catch (error) {
      if (error.code !== 1000) throw error;
    }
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
    const takenOver = this.#failure?.code === 4409;
    if (!this.#failure) this.#fail(new FacetrackError("closed", 1000));
    this.#socket?.close();
    if (takenOver) return;
    // If this fails, the session expires by itself.
    await request(this.#url(), this.token, { method: "DELETE", keepalive: true }).catch(() => {});
  }
}
