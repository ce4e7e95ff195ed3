"""Training the verifier on faces, on the dense network's mistakes and on its own."""

import math
from pathlib import Path

import numpy as np
from torch import Tensor, from_numpy

from tracker_core.arrays import Floats
from tracker_core.generic import layout
from tracker_core.generic.layout import CROP_FACE_PX, CROP_PX, FACE
from tracker_core.imaging import standardise
from tracker_core.training.augment import Augmenter
from tracker_core.training.corpus import HEIGHT, Corpus, X, Y, touches_label
from tracker_core.training.dense import MISTAKES_FILE
from tracker_core.training.loop import as_input
from tracker_core.training.networks import (
    SCORED,
    TARGET_CHANNELS,
    crop_network,
    face_losses,
    mark_face,
)
from tracker_core.training.sampling import Mistakes, Sampler, Spot

_BATCH, _FACES, _REPLAYED = 160, 96, 14
_MISTAKE_LOGIT = -1.5


class VerifierTask:
    name = "verifier"

    def __init__(self, corpus: Corpus, seed: int) -> None:
        self.network = crop_network(layout.CHANNELS)
        self._corpus = corpus
        self._augment = Augmenter(corpus, seed)
        self._chance = self._augment.random
        self._sampler = Sampler(corpus, self._chance, sharp_px=30)
        self._dense_mistakes = Mistakes(0)
        self._own_mistakes = Mistakes(30_000)

    def exchange(self, folder: Path) -> None:
        self._dense_mistakes.load(folder / MISTAKES_FILE)

    def _background(self, index: int) -> Spot:
        mistakes = self._own_mistakes if index >= _BATCH - _REPLAYED else self._dense_mistakes
        if len(mistakes.spots) > 500 and self._chance.random() < 0.9:
            return self._chance.choice(mistakes.spots)
        return self._sampler.anywhere(self._augment.turn())

    def batch(self) -> tuple[Floats, Floats, list[Spot]]:
        chance = self._chance
        crops = np.empty((_BATCH, CROP_PX, CROP_PX), np.float32)
        targets = np.zeros((_BATCH, TARGET_CHANNELS), np.float32)
        spots = []
        for index in range(_BATCH):
            if index < _FACES:
                spot, label = self._sampler.face(self._augment.turn())
                labels = label[None]
            else:
                spot = self._background(index)
                labels = self._corpus.labels[spot.photo][:0]
            error = 0.13 if chance.random() < 0.25 else 0.05
            x, y = (chance.gauss(at, error * spot.height) for at in (spot.x, spot.y))
            height = spot.height * math.exp(chance.gauss(0, 1.5 * error))
            moved = spot._replace(x=x, y=y)
            crop, labels = self._sampler.cut(moved, height / CROP_FACE_PX, CROP_PX, labels)
            covered = chance.random() < 0.22
            if covered:
                box = labels[0, [X, Y, HEIGHT]] if index < _FACES else (0.0, 0.0, CROP_FACE_PX)
                self._augment.cover(crop, *box)
            standardise(self._augment.degrade(crop, 0.8), crops[index])
            if index < _FACES:
                mark_face(targets[index], labels[0], 0.0, 0.0, not covered)
            else:
                near_face = touches_label(self._corpus.labels[spot.photo], x, y, height)
                targets[index, SCORED] = not near_face
            spots.append(spot)
        return crops, targets, spots

    def losses(self) -> dict[str, Tensor]:
        crops, targets, spots = self.batch()
        output = self.network(as_input(crops)).flatten(1)
        scores = output[:, FACE].tolist()
        for index in range(_FACES, _BATCH - _REPLAYED):
            if scores[index] > _MISTAKE_LOGIT and targets[index, SCORED]:
                self._own_mistakes.add(spots[index], self._chance)
        return face_losses(output, from_numpy(targets))
