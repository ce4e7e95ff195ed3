// The server's key. Whatever needs it waits until the right one is entered, and then carries on.

import { request } from "../facetrack.js";
import { byId, onSubmit, setText } from "./dom.js";

const STORED_AS = "facetrack key";
const [form, forget] = [byId("key-form"), byId("forget-key")];
const waiting = [];
const storages = availableStorages();
let key = storages.tab?.getItem(STORED_AS) ?? storages.device?.getItem(STORED_AS) ?? "";
let isWrong = false;

/** "needed" or "wrong" while the page asks for the key, and otherwise null. */
export const keyProblem = () => (form.hidden ? null : isWrong ? "wrong" : "needed");

export async function withKey(action) {
  while (true) {
    const tried = key;
    try {
      return await action(tried);
    } catch (error) {
      if (error.code !== 401) throw error;
      if (tried === key) await ask();
    }
  }
}

function ask() {
  if (form.hidden) {
    isWrong = key !== "";
    setText(
      form.querySelector(".problem"),
      isWrong ? "The key that was entered before is now wrong." : "",
    );
    form.hidden = false;
    document.querySelector("dialog[open]")?.close();
    byId("key").focus();
  }
  return new Promise((resolve) => waiting.push(resolve));
}

function availableStorages() {
  try {
    return { tab: sessionStorage, device: localStorage };
  } catch {
    return {}; // as in a browser that blocks all cookies
  }
}

function store(storage) {
  for (const each of Object.values(storages)) each.removeItem(STORED_AS);
  storage?.setItem(STORED_AS, key);
}

function whyWrong(typed) {
  const [odd] = typed.match(/[^ -~]/u) ?? [];
  if (!odd) return "That key is wrong.";
  const code = odd.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
  return `That key is wrong. It holds a curly quote, an invisible space or the like (U+${code}), which pasting can add.`;
}

onSubmit(form, async (fields) => {
  const typed = fields.key.value.trim();
  await request("sessions?limit=1", typed).catch((error) => {
    if (error.code !== 401) throw error;
    isWrong = true;
    fields.key.select();
    throw new Error(whyWrong(typed));
  });
  key = typed;
  store(fields.remember.checked ? storages.device : storages.tab);
  form.reset();
  form.hidden = true;
  forget.hidden = false;
  waiting.splice(0).forEach((resolve) => resolve());
});

forget.hidden = !key;
forget.onclick = () => {
  store(null);
  location.reload();
};
