"""Training the papers' view classifiers, with rounds of mining their mistakes."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression, SGDClassifier

from tracker_core.arrays import Doubles, Floats, Ints, Pixels, compiled
from tracker_core.generic.classifiers import (
    BLOCK_PX,
    BLOCKS,
    FACE_PX,
    FEATURES,
    LEVELS,
    ViewClassifiers,
    block_features,
)
from tracker_core.generic.layout import BOX, FACE
from tracker_core.generic.model import cut_windows, face_cells
from tracker_core.generic.sightings import merge_cells
from tracker_core.imaging import standardise
from tracker_core.pose import VIEW_COUNT, view_shares
from tracker_core.training.augment import Augmenter
from tracker_core.training.corpus import YAW, Corpus, touches_label
from tracker_core.training.sampling import Sampler, Spot

_MARGIN_BLOCKS = 2
_SIDE = (BLOCKS + 2 * _MARGIN_BLOCKS) * BLOCK_PX
_FACES_A_VIEW, _BACKGROUNDS_A_ROUND, _MINING_WINDOWS = 8000, 12_000, 12_000
_ROUNDS = 4
_WEAK_CLASSIFIERS, _STAGES = 640, (8, 24, 64, 160, 320)
_CANDIDATES = 120
_SHRINKAGE = 0.5
_STAGE_MISS_RATE = 0.004


class Terms(NamedTuple):
    """One view's classifier: the logit is the sum of table[level of feature]."""

    features: Ints
    tables: Floats
    floors: Floats


Fit = Callable[[Pixels, Doubles, np.random.Generator], Terms]


@compiled
def _best_weak_classifier(
    columns: Pixels, signs: Doubles, weights: Doubles, candidates: Ints
) -> tuple[int, Doubles]:
    """Real AdaBoost's choice: the feature whose levels best part the weighted classes."""
    best, least, table = 0, np.inf, np.zeros(LEVELS)
    for feature in candidates:
        mass, column = np.full((2, LEVELS), 1e-4), columns[feature]
        for index in range(len(signs)):
            mass[int(signs[index] > 0), column[index]] += weights[index]
        overlap = np.sum(np.sqrt(mass[0] * mass[1]))
        if overlap < least:
            best, least, table = feature, overlap, 0.5 * np.log(mass[1] / mass[0])
    return best, table


def fit_adaboost(samples: Pixels, signs: Doubles, rng: np.random.Generator) -> Terms:
    columns, sums = np.ascontiguousarray(samples.T), np.zeros(len(signs))
    features, tables, floors = [], [], np.full(_WEAK_CLASSIFIERS, -np.inf, np.float32)
    for term in range(_WEAK_CLASSIFIERS):
        weights = np.exp(-signs * sums)
        candidates = rng.choice(FEATURES, _CANDIDATES, replace=False)
        feature, table = _best_weak_classifier(columns, signs, weights / weights.sum(), candidates)
        sums += _SHRINKAGE * table[columns[feature]]
        features.append(feature)
        tables.append(2 * _SHRINKAGE * table)  # eq. 8 (2008) is the logistic of 2h
        if term + 1 in _STAGES:
            floors[term] = 2 * np.quantile(sums[signs > 0], _STAGE_MISS_RATE)
    return Terms(np.array(features), np.array(tables, np.float32), floors)


def thermometer(samples: Pixels) -> Floats:
    """Features whose dot product is the intersection kernel, sum(min(a, b))."""
    return (
        (samples[:, :, None] > np.arange(LEVELS - 1)).reshape(len(samples), -1).astype(np.float32)
    )


def fit_svm(samples: Pixels, signs: Doubles, rng: np.random.Generator) -> Terms:
    """Eq. 6 (2005) in the kernel's own feature space, then Platt's eq. 7 on unseen samples."""
    held, encoded = np.arange(len(signs)) % 6 == 0, thermometer(samples)
    centre = encoded.mean(axis=0)
    encoded -= centre
    machine = SGDClassifier(
        alpha=0.02, max_iter=8, tol=None, average=len(signs), random_state=int(rng.integers(2**31))
    ).fit(encoded[~held], signs[~held])
    platt = LogisticRegression().fit(machine.decision_function(encoded[held])[:, None], signs[held])
    slope, weights = platt.coef_.item(), machine.coef_[0]
    tables = slope * np.pad(weights.reshape(FEATURES, -1).cumsum(axis=1), ((0, 0), (1, 0)))
    tables[0] += slope * (machine.intercept_.item() - weights @ centre) + platt.intercept_.item()
    # The most telling features go first, so that plain background is dismissed early.
    terms = tables[np.arange(FEATURES), samples]
    first = np.argsort(terms[signs < 0].mean(0) - terms[signs > 0].mean(0))
    partial = terms[signs > 0][:, first].cumsum(axis=1)
    floors = np.quantile(partial, _STAGE_MISS_RATE / 4, axis=0)
    return Terms(first, tables[first].astype(np.float32), floors.astype(np.float32))


class Examples:
    def __init__(self, corpus: Corpus, seed: int) -> None:
        self._corpus, self._augment = corpus, Augmenter(corpus, seed)
        self._chance = self._augment.random
        self._sampler = Sampler(corpus, self._chance, sharp_px=30)

    def _features(self, spot: Spot, labels: Doubles) -> tuple[Pixels, Doubles]:
        window, labels = self._sampler.cut(spot, spot.height / FACE_PX, _SIDE, labels)
        pixels = np.empty((_SIDE, _SIDE), np.float32)
        standardise(self._augment.degrade(window, 0.3), pixels)
        inner = slice(_MARGIN_BLOCKS, -_MARGIN_BLOCKS)
        return block_features(pixels)[inner, inner].reshape(-1), labels

    def faces(self, count: int) -> list[Pixels]:
        """Up to `count` for each view."""
        chance, by_view = self._chance, [[] for _ in range(VIEW_COUNT)]  # type: ignore[var-annotated]
        for _ in range(20 * count):
            spot, label = self._sampler.face(chance.gauss(0, 0.1))
            if math.isnan(label[YAW]):
                continue
            view = by_view[view_shares(-label[YAW] if spot.mirror else label[YAW]).argmax()]
            if len(view) < count:
                x, y = (at + spot.height * chance.uniform(-0.07, 0.07) for at in (spot.x, spot.y))
                moved = spot._replace(x=x, y=y, height=spot.height * chance.uniform(0.91, 1.1))
                view.append(self._features(moved, label[None])[0])
        return [np.array(view, np.uint8).reshape(-1, FEATURES) for view in by_view]

    def backgrounds(self, count: int, model: ViewClassifiers | None) -> Pixels:
        """Random places, or with a model the places that it takes for faces."""
        found: list[Pixels] = []
        for _ in range(count * _MINING_WINDOWS // _BACKGROUNDS_A_ROUND):
            spot = self._sampler.anywhere(0.0)
            spots, labels = [spot], self._corpus.labels[spot.photo]
            if model:
                places = [(spot.x, spot.y, spot.height / 25)]
                window = cut_windows(self._corpus.pyramid(spot.photo), places, (96, 96))
                peaks = merge_cells(face_cells(model, window, places))[:4].tolist()
                spots = [
                    spot._replace(x=p[BOX], y=p[BOX + 1], height=p[BOX + 3])
                    for p in peaks
                    if p[FACE] > -1
                ]
            clean = (s for s in spots if not touches_label(labels, s.x, s.y, s.height))
            found += [self._features(each, labels[:0])[0] for each in clean]
            if len(found) >= count:
                break
        return np.array(found, np.uint8).reshape(-1, FEATURES)


# How each is fitted, and the logits at which it starts and keeps a track.
KINDS: dict[str, tuple[Fit, tuple[float, float]]] = {
    "adaboost": (fit_adaboost, (3.0, -1.0)),
    "svm": (fit_svm, (2.5, -1.0)),
}


def train_classifiers(
    kind: str, corpus: Corpus, target: Path, seed: int, report: Callable[[str], None]
) -> None:
    fit, thresholds = KINDS[kind]
    examples, rng = Examples(corpus, seed), np.random.default_rng(seed)
    share = min(len(corpus.names) / 5000, 1.0)  # a small corpus has less to give
    faces = examples.faces(math.ceil(share * _FACES_A_VIEW))
    backgrounds, model = [], None
    for round_number in range(_ROUNDS):
        backgrounds.append(examples.backgrounds(math.ceil(share * _BACKGROUNDS_A_ROUND), model))
        fitted = []
        for view, positives in enumerate(faces):
            # Sec. V-A (2008) makes the other views negatives. Not the neighbours here, or a face
            # between two views would be refused by both.
            others = [each[::3] for index, each in enumerate(faces) if abs(index - view) > 1]
            samples = np.concatenate([positives, *others, *backgrounds])
            fitted.append(
                fit(samples, np.where(np.arange(len(samples)) < len(positives), 1.0, -1.0), rng)
            )
        features, tables, floors = map(np.array, zip(*fitted, strict=True))
        np.savez_compressed(
            target, features=features, tables=tables, floors=floors, thresholds=thresholds
        )
        model = ViewClassifiers(target)
        report(
            f"{kind} round {round_number + 1} of {_ROUNDS}: {len(backgrounds[-1])} new backgrounds"
        )
