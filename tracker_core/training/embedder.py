"""Training the embedder: two looks at one person must land nearer than any look at another."""

import math
from pathlib import Path
from typing import cast

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tracker_core.arrays import Floats, Pixels, compiled
from tracker_core.generic.layout import CROP_PX, EMBEDDING_SIZE, IDENTITY_FACE_PX
from tracker_core.identity.embedder import upright_turn
from tracker_core.imaging import Pyramid, standardise
from tracker_core.training.augment import Augmenter, paste_oval
from tracker_core.training.corpus import HEIGHT, YAW, Corpus, X, Y
from tracker_core.training.loop import as_input
from tracker_core.training.networks import Network, crop_network
from tracker_core.training.people import Portrait

_PAIRS = 128
# A batch grows from this many known people and single photos, each with this many look-alikes.
_PEOPLE_SEEDS, _PHOTO_SEEDS = (24, 2), (8, 6)
_LOOK_ALIKE_POOL = 24
_TEMPERATURE = 0.05
_SOURCE_PX = 60
_SMALLEST_FACE_PX = 42
# People in these sets check the identity thresholds, so the embedder must not meet them here.
_CHECKING_SETS = {"cfp", "pointing04"}


@compiled
def _head_turn_map(yaw_px: float, pitch_px: float, stretch: float, jaw_px: float) -> Floats:
    """Where each crop pixel comes from, if the head is a ball that turns and opens its mouth."""
    source = np.empty((CROP_PX, CROP_PX, 2), np.float32)
    for row in range(CROP_PX):
        for column in range(CROP_PX):
            x, y = column - (CROP_PX - 1) / 2, row - (CROP_PX - 1) / 2
            depth = max(1 - (x / 19) ** 2 - (y / 26) ** 2, 0.0) - 0.4
            jaw = max(1 - (x / 12) ** 2 - ((y - 13) / 9) ** 2, 0.0)
            source[row, column, 0] = (_SOURCE_PX - 1) / 2 + x * stretch + yaw_px * depth
            source[row, column, 1] = (_SOURCE_PX - 1) / 2 + y + pitch_px * depth + jaw_px * jaw
    return source


class EmbedderTask:
    """Pairs are two portraits of a known person, or one photo's face altered in two ways."""

    name = "embedder"

    def __init__(
        self, corpus: Corpus, people: list[list[Portrait]], verifier: Network, seed: int
    ) -> None:
        self.network = crop_network(EMBEDDING_SIZE)
        self.network.body.load_state_dict(verifier.body.state_dict())
        self._corpus, self._people = corpus, people
        self._augment = Augmenter(corpus, seed)
        self._chance = self._augment.random
        self._faces = [
            (int(photo), label[[X, Y, HEIGHT]].tolist(), upright_turn(*label[YAW : YAW + 3]))
            for photo, label in zip(*corpus.faces(), strict=True)
            if label[HEIGHT] >= _SMALLEST_FACE_PX and corpus.sets[photo] not in _CHECKING_SETS
        ]
        # The latest embedding of each identity: the people first, then the single photos.
        shape = (len(people) + len(self._faces), EMBEDDING_SIZE)
        self._latest = np.random.default_rng(seed).standard_normal(shape, np.float32) / 5

    def exchange(self, folder: Path) -> None:
        """Nothing is shared: look-alikes are found again within a few hundred steps."""

    def _look(self, pyramid: Pyramid, box: list[float], turn: float, out: Floats) -> None:
        chance = self._chance
        x, y = (chance.gauss(at, 0.025 * box[2]) for at in box[:2])
        step = box[2] / IDENTITY_FACE_PX * math.exp(chance.gauss(0, 0.05))
        source = pyramid.window(x, y, step, (_SOURCE_PX,) * 2, chance.gauss(turn, 0.07))
        stretch = chance.choice((-1, 1)) * chance.gauss(1, 0.035)
        warp = _head_turn_map(chance.gauss(0, 3), chance.gauss(0, 2.2), stretch, chance.gauss(0, 1))
        crop = cast(
            Pixels, cv2.remap(source, warp, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        )
        if chance.random() < 0.75:  # or the wall behind a person would tell who they are
            oval = (chance.gauss(0, 1.5), -2.0, chance.uniform(16, 22), chance.uniform(22, 28), 0.0)
            paste_oval(crop, self._augment.texture(), oval, False)
        if chance.random() < 0.12:
            self._augment.cover(crop, 0.0, 0.0, IDENTITY_FACE_PX)
        standardise(self._augment.degrade(crop), out)

    def _choose_identities(self) -> list[int]:
        """Strangers picked at random are too easy to tell apart, so pick look-alikes."""
        chance, known = self._chance, len(self._people)
        chosen: dict[int, None] = {}
        for among, (count, extras) in ((known, _PEOPLE_SEEDS), (len(self._latest), _PHOTO_SEEDS)):
            seeds = chance.sample(range(among), min(count, among))
            likeness = torch.from_numpy(self._latest[seeds]) @ torch.from_numpy(self._latest).T
            pools = likeness.topk(min(_LOOK_ALIKE_POOL, len(self._latest))).indices.tolist()
            for seed, pool in zip(seeds, pools, strict=True):
                chosen |= dict.fromkeys([seed, *chance.choices(pool, k=extras)])
        fillers = chance.sample(range(len(self._latest)), min(_PAIRS, len(self._latest)))
        return list(chosen | dict.fromkeys(fillers))[:_PAIRS]

    def batch(self) -> tuple[Floats, list[int]]:
        """Crops in pairs (0 and 1 show one person, 2 and 3 another), and the pairs' identities."""
        identities = self._choose_identities()
        pairs = np.empty((len(identities), 2, CROP_PX, CROP_PX), np.float32)
        for pair, identity in zip(pairs, identities, strict=True):
            if identity < len(self._people):
                portraits = self._chance.sample(self._people[identity], 2)
                for crop, (pyramid, face) in zip(pair, portraits, strict=True):
                    box = [face.x, face.y, face.height]
                    self._look(pyramid, box, upright_turn(*face.angles), crop)
            else:
                photo, box, turn = self._faces[identity - len(self._people)]
                pyramid = self._corpus.pyramid(photo)
                for crop in pair:
                    self._look(pyramid, box, turn, crop)
        return pairs.reshape(-1, CROP_PX, CROP_PX), identities

    def losses(self) -> dict[str, Tensor]:
        crops, identities = self.batch()
        vectors = functional.normalize(self.network(as_input(crops)).flatten(1))
        middles = functional.normalize(vectors[::2] + vectors[1::2])
        self._latest[identities] = middles.detach().numpy()
        likeness = vectors @ vectors.T / _TEMPERATURE - 1e4 * torch.eye(len(vectors))
        partners = torch.arange(len(vectors)) ^ 1
        return {"pairs": functional.cross_entropy(likeness, partners)}
