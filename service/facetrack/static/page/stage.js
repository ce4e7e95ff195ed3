// A picture with its faces and zones over it, as large as fits.

import { element } from "./dom.js";
import { clear, drawDraft, drawFace, drawZone } from "./drawing.js";

const EMPTY = { width: 0, height: 0, faces: [] };

export class Stage {
  #picture = element("canvas", { className: "picture", hidden: true });
  #overlay = element("canvas", { className: "overlay" });
  #scene = EMPTY;

  constructor(container) {
    container.append(this.#picture, this.#overlay);
    new ResizeObserver(() => this.draw({})).observe(this.#overlay);
  }

  /** With null, whatever lies beneath shows through. */
  setPicture(image) {
    this.#picture.hidden = !image;
    if (!image) return;
    const [width, height] = [image.videoWidth ?? image.width, image.videoHeight ?? image.height];
    if (this.#picture.width !== width || this.#picture.height !== height) {
      Object.assign(this.#picture, { width, height });
    }
    this.#picture.getContext("2d").drawImage(image, 0, 0);
  }

  /** Changes any of `width`, `height` and `faces`, in pixels; `zones` and `draft`, in fractions; and `chosenId`. */
  draw(changes) {
    this.#scene = { ...this.#scene, ...changes };
    const { width, height, faces, chosenId, zones = {}, draft } = this.#scene;
    const canvas = this.#overlay;
    const size = [canvas.clientWidth, canvas.clientHeight].map((side) =>
      Math.round(side * devicePixelRatio),
    );
    if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
    const pen = clear(canvas);
    if (!width || !canvas.width) return;
    const { left, top, unit } = this.#placing();
    pen.scale(devicePixelRatio / unit, devicePixelRatio / unit);
    pen.translate(left * unit, top * unit);
    const inPixels = ([x, y]) => [x * width, y * height];
    for (const [name, corners] of Object.entries(zones)) {
      drawZone(pen, unit, name, corners.map(inPixels));
    }
    for (const face of faces) drawFace(pen, unit, face, face.id === chosenId);
    if (draft) {
      drawDraft(pen, unit, draft.corners.map(inPixels), draft.cursor && inPixels(draft.cursor));
    }
  }

  clear() {
    this.setPicture(null);
    this.draw(EMPTY);
  }

  #placing() {
    const [{ width, height }, { clientWidth, clientHeight }] = [this.#scene, this.#overlay];
    const unit = Math.max(width / clientWidth, height / clientHeight);
    return {
      unit,
      left: (clientWidth - width / unit) / 2,
      top: (clientHeight - height / unit) / 2,
    };
  }

  /** Where a pointer's event is, in fractions of the picture, or null if there is none. */
  pointAt({ clientX, clientY }) {
    const [{ width, height }, { x, y }] = [this.#scene, this.#overlay.getBoundingClientRect()];
    const { left, top, unit } = this.#placing();
    return width
      ? [((clientX - x - left) * unit) / width, ((clientY - y - top) * unit) / height]
      : null;
  }

  faceAt(event) {
    const { width, height, faces } = this.#scene;
    const [across, down] = this.pointAt(event) ?? [];
    const [x, y] = [across * width, down * height];
    return faces.find(
      ({ box }) => x > box.x && x < box.x + box.width && y > box.y && y < box.y + box.height,
    );
  }
}
