"""A labelled clip as the JPEG frames that a client would send, optionally altered."""

import random
from collections.abc import Iterable
from dataclasses import dataclass

import cv2

from tracker_core.arrays import Pixels
from tracker_core.evaluation.scores import HIDDEN, Mark

_JPEG_QUALITY = 85


@dataclass(frozen=True, slots=True, kw_only=True)
class Variation:
    """Ways to get a new test out of an old clip."""

    mirror: bool = False
    reverse: bool = False
    scale: float = 1.0
    brightness: float = 1.0
    every: int = 1  # keep one frame in this many
    uneven: bool = False  # on average, with gaps from 1 to twice that


@dataclass(frozen=True, slots=True)
class Clip:
    name: str
    jpegs: list[bytes]
    times: list[float]  # seconds
    truth: list[list[Mark]] | None

    @property
    def people(self) -> int:
        return len({mark.id for marks in self.truth or () for mark in marks} - {HIDDEN})


def _alter(image: Pixels, marks: list[Mark], variation: Variation) -> tuple[bytes, list[Mark]]:
    scale, altered = variation.scale, cv2.convertScaleAbs(image, alpha=variation.brightness)
    if variation.mirror:
        altered = cv2.flip(altered, 1)
        marks = [mark._replace(x=image.shape[1] - mark.x - mark.width) for mark in marks]
    if scale != 1:
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        altered = cv2.resize(altered, None, fx=scale, fy=scale, interpolation=method)
        marks = [Mark(mark.id, *(scale * length for length in mark[1:])) for mark in marks]
    jpeg = cv2.imencode(".jpg", altered, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1]
    return jpeg.tobytes(), marks


def make_clip(
    name: str,
    frames: Iterable[tuple[Pixels, float]],
    truth: dict[int, list[Mark]] | None,
    variation: Variation,
) -> Clip:
    chance, kept, wanted, index = random.Random(0), [], 0, 0
    for index, (image, time) in enumerate(frames):
        if index == wanted:
            kept.append((time, *_alter(image, (truth or {}).get(index, []), variation)))
            wanted += (
                chance.randint(1, 2 * variation.every - 1) if variation.uneven else variation.every
            )
    if truth and not 0 <= min(truth) <= max(truth) <= index:
        labelled = f"{min(truth)} to {max(truth)}"
        raise ValueError(f"{name} has frames 0 to {index}, but its labels run from {labelled}")
    if variation.reverse:
        kept = [(kept[-1][0] - time, jpeg, marks) for time, jpeg, marks in reversed(kept)]
    times, jpegs, marks = map(list, zip(*kept, strict=True))
    return Clip(name, jpegs, times, None if truth is None else marks)
