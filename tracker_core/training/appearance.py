"""The offline PPCA of each view, by batch EM, from which every face's own model starts."""

import math
import random

import numpy as np

from tracker_core.appearance.mppca import Mppca
from tracker_core.appearance.patches import sample_patches
from tracker_core.appearance.ppca import KEPT_ROWS, LATENT_SIZE, NOISE_FLOOR
from tracker_core.arrays import Doubles, Floats
from tracker_core.frame import WINDOW_FACE_PX, Window
from tracker_core.imaging import standardise
from tracker_core.pose import VIEW_COUNT, view_shares
from tracker_core.results import VIEWS
from tracker_core.training.corpus import YAW, Corpus
from tracker_core.training.sampling import Sampler

_FACES = 30_000
_ITERATIONS = 1000
_SIDE = 56


def em_step(w: Doubles, noise: float, s: Doubles) -> tuple[Doubles, float]:
    """Wang and Ji (2008) eq. 15 as printed, for a sample covariance `s`."""
    identity, sw = np.eye(LATENT_SIZE), s @ w
    m_inverse = np.linalg.inv(noise * identity + w.T @ w)
    new_w = sw @ np.linalg.inv(noise * identity + m_inverse @ w.T @ sw)
    return new_w, float(s.trace() - np.sum(sw @ m_inverse * new_w)) / len(s)


def fit_ppca(patches: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, float]:
    """Mean, orthogonal basis and noise variance."""
    s = np.cov(patches, rowvar=False, bias=True)
    w, noise = 0.1 * rng.standard_normal((len(s), LATENT_SIZE)), 1.0
    for _ in range(_ITERATIONS):
        w, noise = em_step(w, max(noise, NOISE_FLOOR), s)
    directions, lengths, _ = np.linalg.svd(w, full_matrices=False)
    basis = np.ascontiguousarray((directions * lengths).T, np.float32)
    return patches.mean(axis=0), basis, max(noise, NOISE_FLOOR)


def fit_initial_appearance(corpus: Corpus, seed: int) -> Mppca:
    sampler = Sampler(corpus, random.Random(seed), sharp_px=40)
    by_view: list[list[Floats]] = [[] for _ in VIEWS]
    pixels, box = np.empty((_SIDE, _SIDE), np.float32), np.array([[0, 0, math.log(WINDOW_FACE_PX)]])
    for _ in range(_FACES):
        spot, label = sampler.face(0.0)
        window, labels = sampler.cut(spot, spot.height / WINDOW_FACE_PX, _SIDE, label[None])
        if not math.isnan(label[YAW]):
            standardise(window, pixels)
            patch = sample_patches(Window(pixels, 0.0, 0.0, 1.0), box)[0]
            by_view[view_shares(labels[0, YAW]).argmax()].append(patch)
    if missing := [view for view, patches in zip(VIEWS, by_view, strict=True) if not patches]:
        raise ValueError(f"the photos have no face with a yaw in these views: {', '.join(missing)}")
    rng = np.random.default_rng(seed)
    means, bases, noises = zip(*(fit_ppca(np.array(each), rng) for each in by_view), strict=True)
    padded = np.pad(bases, ((0, 0), (0, KEPT_ROWS - LATENT_SIZE), (0, 0)))
    return Mppca(np.array(means), padded, np.array(noises), np.zeros(VIEW_COUNT))
