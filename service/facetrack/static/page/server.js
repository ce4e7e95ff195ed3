// Asking the server, once or again and again.

import { FacetrackError, request } from "../facetrack.js";
import { byId, setText } from "./dom.js";
import { sentence } from "./format.js";
import { withKey } from "./key.js";

// A view that is kept up to date must not show old figures for long.
const PATIENCE_MS = 5000;

export const ADVICE =
  `Check that facetrack is running at ${location.host}, and that this device is on its network. ` +
  "The page carries on by itself when the server is back.";

/** No answer came from facetrack itself, though one may have come from its proxy. */
export const isOutOfReach = ({ code }) => [undefined, 502, 504].includes(code);

/** Says above the view why it is not up to date, or with null that it is. */
export function showTrouble(error) {
  const told =
    error &&
    (isOutOfReach(error) ? `The server does not answer. ${ADVICE}` : sentence(error.message));
  setText(byId("trouble"), told ?? "");
}

export const send = (path, method = "GET", body) =>
  withKey((key) => request(path, key, { method, body: body && JSON.stringify(body) }));

export async function read(path, query = {}, patienceMs = PATIENCE_MS) {
  const address = `${path}?${new URLSearchParams(query)}`;
  const response = await withKey((key) =>
    request(address, key, { signal: AbortSignal.timeout(patienceMs) }),
  );
  return response.json().catch(() => {
    throw new FacetrackError("the server's answer was cut short");
  });
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Until `signal` aborts, and while the tab is in front, shows what `load` gives or why it failed. */
export async function poll({ load, show, fail, everyMs, signal }) {
  while (!signal.aborted) {
    const due = pause(everyMs);
    if (!document.hidden) {
      try {
        const loaded = await load();
        if (!signal.aborted) show(loaded);
      } catch (error) {
        if (signal.aborted) return;
        if (error instanceof FacetrackError) fail(error);
        else reportError(error);
        await pause(1000);
      }
    }
    await due;
  }
}
