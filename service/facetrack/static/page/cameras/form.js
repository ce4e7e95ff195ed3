// The dialogs that add, change and remove a camera.

import { byId, onSubmit, setText } from "../dom.js";
import { read, send } from "../server.js";
import { pathOf } from "./state.js";

const NAME = /^[A-Za-z0-9_-]+$/;
const [dialog, form, removal] = ["camera-dialog", "camera-form", "remove-dialog"].map(byId);
let edited = null;

/** With null, the form adds a camera. */
export function openCameraForm(camera) {
  const fields = form.elements;
  edited = camera;
  setText(byId("camera-dialog-title"), camera ? `Settings of ${camera.name}` : "Add a camera");
  Object.assign(fields.camera, { value: camera?.name ?? "", disabled: Boolean(camera) });
  fields.address.required = !camera;
  fields.address.placeholder = camera
    ? `As before: ${camera.url}`
    : "rtsp://192.168.1.20:554/stream";
  fields.maxFps.value = camera?.max_fps ?? "";
  fields.anyCertificate.checked = camera?.verify_tls === false;
  byId("remove-camera").hidden = !camera;
  dialog.showModal();
}

/** The user and password have fields of their own, since @, # and / in an address must be escaped. */
function addressOf({ address, user, secret }) {
  const typed = address.value.trim();
  if (!user.value && !secret.value) return typed || undefined;
  if (!typed) throw new Error("to change the user or password, enter the whole address again too");
  if (!user.value.trim()) throw new Error("enter the user whose password that is, often “admin”");
  const login = [user.value.trim(), secret.value].map(encodeURIComponent).join(":");
  return typed.replace(/:\/\/([^/]*@)?/, `://${login}@`);
}

onSubmit(form, async (fields) => {
  const name = fields.camera.value.trim();
  if (!NAME.test(name)) {
    throw new Error("a name has only the letters A to Z, digits, - and _, as in front-door");
  }
  const wanted = {
    url: addressOf(fields),
    max_fps: fields.maxFps.value ? fields.maxFps.valueAsNumber : null,
    verify_tls: !fields.anyCertificate.checked,
  };
  const existing = (await read("cameras")).cameras.find((camera) => camera.name === name);
  if (existing && !edited) throw new Error(`there is already a camera named ${name}`);
  await send(pathOf(name), "PUT", { ...wanted, options: existing?.options }).catch(
    ({ message }) => {
      throw new Error(message.replace(/^url:/, "address:"));
    },
  );
  dialog.close();
  location.hash = `#/camera?${new URLSearchParams({ name })}`;
});

onSubmit(byId("remove-form"), async ({ totals }) => {
  await send(`${pathOf(edited.name)}${totals.checked ? "?totals=delete" : ""}`, "DELETE");
  location.hash = "#/cameras";
});

byId("remove-camera").onclick = () => {
  dialog.close();
  setText(byId("remove-title"), `Remove ${edited.name}?`);
  removal.showModal();
};
// No password stays in the page.
for (const each of [dialog, removal]) {
  each.onclose = () => each.open || each.querySelector("form").reset();
}
