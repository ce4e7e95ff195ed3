// Building the page. Text is only ever added as text, never as HTML.

import { sentence } from "./format.js";

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Writing the same text again would drop a selection, and make a screen reader repeat it. */
export function setText(node, text) {
  if (node.textContent !== `${text}`) node.textContent = text;
}

/** `tone` is "good", "wait", "bad" or "quiet". */
export function setPill(pill, text, tone) {
  setText(pill, text);
  pill.dataset.tone = tone;
}

/** Lists `names` after the options that the page's HTML gives, and keeps the choice if it can. */
export function setChoices(select, names, labelOf = (name) => name) {
  const [chosen, old] = [select.value, [...select.querySelectorAll("option.listed")]];
  if (old.length === names.length && old.every(({ value }, index) => value === names[index])) {
    return;
  }
  old.forEach((option) => option.remove());
  select.append(
    ...names.map((value) => element("option", { value, className: "listed" }, labelOf(value))),
  );
  select.value = chosen;
  select.selectedIndex = Math.max(select.selectedIndex, 0);
}

/**
 * A function that shows items in `parent`. An item keeps its node, and so its focus, for as long as
 * its key is listed. `create(item)` returns that `node`, and perhaps an `update(item)`.
 */
export function keyedList(parent, keyOf, create) {
  let entries = new Map();
  return (items) => {
    const next = new Map(
      items.map((item) => [keyOf(item), entries.get(keyOf(item)) ?? create(item)]),
    );
    entries.forEach(({ node }, key) => next.has(key) || node.remove());
    entries = next;
    items.forEach((item, index) => {
      const { node, update } = entries.get(keyOf(item));
      if (parent.children[index] !== node) {
        parent.insertBefore(node, parent.children[index] ?? null);
      }
      update?.(item);
    });
  };
}

/** Runs `action` when the form is submitted, one at a time, and shows its failure in the form. */
export function onSubmit(form, action) {
  const problem = form.querySelector(".problem");
  form.addEventListener("reset", () => setText(problem, ""));
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    setText(problem, "");
    try {
      await action(form.elements);
    } catch (error) {
      setText(problem, sentence(error.message));
    } finally {
      form.ariaBusy = "false";
    }
  };
}
