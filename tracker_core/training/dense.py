"""Training the dense network, whose mistakes are mined as it learns."""

import math
from pathlib import Path

import numpy as np
from torch import Tensor, from_numpy

from tracker_core.arrays import Doubles, Floats, compiled
from tracker_core.generic import layout
from tracker_core.generic.layout import BOX, FACE, LARGEST_FACE_PX, SMALLEST_FACE_PX, STRIDE
from tracker_core.imaging import standardise
from tracker_core.training.augment import Augmenter
from tracker_core.training.corpus import HEIGHT, SURE, Corpus, X, Y, touches_label
from tracker_core.training.loop import as_input
from tracker_core.training.networks import (
    SCORED,
    TARGET_CHANNELS,
    dense_network,
    face_losses,
    mark_face,
)
from tracker_core.training.sampling import Mistakes, Sampler, Spot

MISTAKES_FILE = "mistakes.npy"

_SIDE = 64
_CELLS = _SIDE // STRIDE
_BATCH, _FACES, _REPLAYED = 128, 72, 24
_MISTAKE_LOGIT = -1.5


@compiled
def _mark_cells(target: Floats, labels: Doubles, clear: bool) -> None:
    """Cells near a face of a fitting size are positive; those around it are not scored."""
    for row in range(_CELLS):
        for column in range(_CELLS):
            cell = target[row, column]
            x, y = (column + 0.5) * STRIDE - _SIDE / 2, (row + 0.5) * STRIDE - _SIDE / 2
            cell[SCORED] = 1.0
            nearest = np.inf
            for label in labels:
                height = label[HEIGHT]
                distance = math.hypot(label[X] - x, label[Y] - y)
                fits = label[SURE] > 0 and SMALLEST_FACE_PX - 1 <= height <= LARGEST_FACE_PX
                if fits and distance < min(max(6.0, 0.26 * height), nearest):
                    nearest = distance
                    mark_face(cell, label, x, y, clear)
                elif cell[FACE] == 0 and 10 < height < 70 and distance < max(10.0, 0.5 * height):
                    cell[SCORED] = 0.0


class DenseTask:
    name = "dense"

    def __init__(self, corpus: Corpus, seed: int) -> None:
        self.network = dense_network()
        self._corpus = corpus
        self._augment = Augmenter(corpus, seed)
        self._chance = self._augment.random
        self._sampler = Sampler(corpus, self._chance, sharp_px=24)
        self._mistakes = Mistakes(150_000)

    def exchange(self, folder: Path) -> None:
        if self._mistakes.spots:
            self._mistakes.save(folder / MISTAKES_FILE)
        else:
            self._mistakes.load(folder / MISTAKES_FILE)

    def _draw(self, index: int) -> Spot:
        if index < _FACES:
            return self._sampler.face(self._augment.turn())[0]
        if index >= _BATCH - _REPLAYED and self._mistakes.spots:
            return self._chance.choice(self._mistakes.spots)
        return self._sampler.anywhere(self._augment.turn())

    def batch(self) -> tuple[Floats, Floats, list[tuple[Spot, float]]]:
        """Windows, their targets, and each one's centre and step in its photo."""
        chance = self._chance
        windows = np.empty((_BATCH, _SIDE, _SIDE), np.float32)
        targets = np.zeros((_BATCH, _CELLS, _CELLS, TARGET_CHANNELS), np.float32)
        places = []
        for index in range(_BATCH):
            spot = self._draw(index)
            largest = min(LARGEST_FACE_PX, max(2.2 * spot.height, 24))
            step = spot.height / math.exp(chance.uniform(math.log(16.5), math.log(largest)))
            x, y = (at + step * chance.triangular(-28, 28) for at in (spot.x, spot.y))
            centre = spot._replace(x=x, y=y)
            window, labels = self._sampler.cut(centre, step, _SIDE, self._corpus.labels[spot.photo])
            covered = chance.random() < 0.25
            if covered and index < _FACES:
                face = labels[np.argmin(np.abs(labels[:, HEIGHT] * step - spot.height))]
                self._augment.cover(window, face[X], face[Y], face[HEIGHT])
            elif covered:
                self._augment.cover(window, 0.0, 0.0, 28.0)
            standardise(self._augment.degrade(window), windows[index])
            _mark_cells(targets[index], labels, not covered)
            places.append((centre, step))
        # A scanned tile is standardised as a whole, so a face in it can be faint or off-centre.
        for window in windows[::2]:
            window *= chance.uniform(0.3, 1.4)
            window += chance.gauss(0, 0.6)
        return windows, targets, places

    def losses(self) -> dict[str, Tensor]:
        windows, targets, places = self.batch()
        # Joined in pairs, windows also have cells that see no padding, as the cells of a scan do.
        joined = self._chance.choice((1, 4))
        output = self.network(as_input(windows.reshape(-1, joined * _SIDE, _SIDE)))
        cells = output.permute(0, 2, 3, 1).reshape(-1, layout.CHANNELS)
        self._mine(cells.detach().numpy().reshape(_BATCH, _CELLS**2, -1), targets, places)
        return face_losses(cells, from_numpy(targets).view(-1, TARGET_CHANNELS))

    def _mine(self, cells: Floats, targets: Floats, places: list[tuple[Spot, float]]) -> None:
        background = (targets[..., SCORED] > targets[..., FACE]).reshape(_BATCH, -1)
        # Replayed windows are left out, or the few faces that the labels miss would take over.
        scores = np.where(background, cells[..., FACE], -np.inf)[: _BATCH - _REPLAYED]
        for index in np.flatnonzero(scores.max(axis=1) > _MISTAKE_LOGIT):
            best = int(scores[index].argmax())
            shift_x, shift_y, _, log_height = cells[index, best, BOX : BOX + 4].tolist()
            centre, step = places[index]
            right = (best % _CELLS + 0.5 + shift_x) * STRIDE - _SIDE / 2
            down = (best // _CELLS + 0.5 + shift_y) * STRIDE - _SIDE / 2
            offset = complex(-right if centre.mirror else right, down) * step
            offset *= complex(math.cos(centre.turn), math.sin(centre.turn))
            height = step * layout.BOX_UNIT_PX * math.exp(min(max(log_height, -1), 1))
            spot = centre._replace(
                x=centre.x + offset.real, y=centre.y + offset.imag, height=height
            )
            if not touches_label(self._corpus.labels[spot.photo], spot.x, spot.y, height):
                self._mistakes.add(spot, self._chance)
