"""Where training windows come from: labelled faces, random background and past mistakes."""

import itertools
import math
import random
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tracker_core.arrays import Doubles, Pixels
from tracker_core.training.augment import labels_in_window
from tracker_core.training.corpus import HEIGHT, YAW, Corpus, X, Y


class Spot(NamedTuple):
    """A face-sized place in a photo."""

    photo: int
    x: float
    y: float
    height: float
    turn: float
    mirror: bool


class Mistakes:
    """The latest places that a network took for a face and that hold none."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.spots: list[Spot] = []

    def add(self, spot: Spot, chance: random.Random) -> None:
        if len(self.spots) < self._capacity:
            self.spots.append(spot)
        else:
            self.spots[chance.randrange(self._capacity)] = spot

    def save(self, path: Path) -> None:
        np.save(path.with_suffix(".part.npy"), np.array(self.spots))
        path.with_suffix(".part.npy").replace(path)

    def load(self, path: Path) -> None:
        if path.exists():
            rows = np.load(path).tolist()
            self.spots = [Spot(int(p), x, y, h, turn, bool(m)) for p, x, y, h, turn, m in rows]


class Sampler:
    def __init__(self, corpus: Corpus, chance: random.Random, sharp_px: float) -> None:
        """Faces under `sharp_px` high are drawn less often, and turned ones more."""
        self._corpus, self._chance = corpus, chance
        self._photos, self._faces = corpus.faces()
        sharpness = np.clip(self._faces[:, HEIGHT] / sharp_px, 0, 1) ** 3
        turned = 1 + (np.nan_to_num(np.abs(self._faces[:, YAW])) / 70).clip(0, 1) ** 2
        self._face_odds = list(itertools.accumulate((sharpness * turned).tolist()))
        areas = (min(math.prod(corpus.size(i)), 200_000) for i in range(len(corpus.labels)))
        self._photo_odds = list(itertools.accumulate(areas))

    def face(self, turn: float) -> tuple[Spot, Doubles]:
        index = self._chance.choices(range(len(self._faces)), cum_weights=self._face_odds)[0]
        label = self._faces[index]
        mirror = self._chance.random() < 0.5
        x, y, height = label[X].item(), label[Y].item(), label[HEIGHT].item()
        return Spot(int(self._photos[index]), x, y, height, turn, mirror), label

    def anywhere(self, turn: float) -> Spot:
        chance = self._chance
        photo = chance.choices(range(len(self._photo_odds)), cum_weights=self._photo_odds)[0]
        width, height = self._corpus.size(photo)
        size = 18 * (min(width, height) / 18) ** (chance.random() ** 1.5)
        if chance.random() < 0.1 and not len(self._corpus.labels[photo]):
            turn = chance.uniform(-math.pi, math.pi)
        x, y = chance.uniform(0, width), chance.uniform(0, height)
        return Spot(photo, x, y, size, turn, chance.random() < 0.5)

    def cut(self, spot: Spot, step: float, side: int, labels: Doubles) -> tuple[Pixels, Doubles]:
        """The window centred on a spot, and `labels` as that window sees them."""
        pyramid = self._corpus.pyramid(spot.photo)
        window = pyramid.window(spot.x, spot.y, step, (side, side), spot.turn)
        if spot.mirror:
            window = window[:, ::-1].copy()
        return window, labels_in_window(labels, spot.x, spot.y, step, spot.turn, spot.mirror)
