// A list of faces, with the seconds that each was in view, facing, in zones and on targets.

import { element, keyedList, setText } from "./dom.js";
import { colourOf } from "./drawing.js";
import { duration, places } from "./format.js";

/**
 * A function that shows summaries in `list`. With `onchoose`, its rows are radio buttons.
 * A summary may also have `isChosen` and `isAway`, and at first has only its `face_id`.
 */
export function attentionList(list, onchoose) {
  list.classList.add("attention");
  return keyedList(
    list,
    (summary) => summary.face_id,
    ({ face_id: id }) => {
      const marker = onchoose
        ? element("input", { type: "radio", name: list.id, value: id, onclick: () => onchoose(id) })
        : element("i");
      const [figures, more] = [element("span", { className: "figures" }), element("small")];
      const node = element(
        onchoose ? "label" : "div",
        {},
        marker,
        element("b", {}, `Face ${id}`),
        figures,
        more,
      );
      node.style.setProperty("--colour", colourOf(id));
      const update = ({
        in_view_s: inView = 0,
        facing_s: facing = 0,
        isChosen,
        isAway,
        ...summary
      }) => {
        marker.checked = isChosen;
        node.classList.toggle("away", Boolean(isAway));
        setText(figures, `${duration(inView)} in view · ${duration(facing)} facing`);
        setText(more, places(summary).join(" · "));
      };
      return { node, update };
    },
  );
}
