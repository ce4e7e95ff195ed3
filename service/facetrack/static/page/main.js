// Shows the view that the address names, such as #/camera?name=door.

import { showCamera } from "./cameras/camera.js";
import { showCameras } from "./cameras/overview.js";
import { byId } from "./dom.js";
import { showEvents } from "./events.js";
import { showLive } from "./live/view.js";
import { send, showTrouble } from "./server.js";
import { showVisits } from "./visits/view.js";

// Each takes the address's parameters, and a signal that aborts when the view is left.
const VIEWS = {
  cameras: showCameras,
  camera: showCamera,
  visits: showVisits,
  events: showEvents,
  live: showLive,
};
let leaving;

function route() {
  const [path, query] = location.hash.replace("#/", "").split("?");
  const name = Object.hasOwn(VIEWS, path) ? path : "cameras";
  leaving?.abort();
  leaving = new AbortController();
  showTrouble(null);
  for (const view of Object.keys(VIEWS)) byId(`${view}-view`).hidden = view !== name;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash.startsWith(`#/${name}`) ? "page" : null;
  }
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  VIEWS[name](new URLSearchParams(query), leaving.signal);
  const heading = byId(`${name}-view`).querySelector("h2");
  document.title = `${heading.textContent} · facetrack`;
  return heading;
}

for (const button of document.querySelectorAll("dialog .close")) {
  button.onclick = () => button.closest("dialog").close();
}
addEventListener("hashchange", () => {
  route().focus({ preventScroll: true });
  scrollTo(0, 0);
});
route();
// If the server has a key, this asks for it at once. Each view tells of other failures itself.
send("sessions?limit=1").catch(() => {});
