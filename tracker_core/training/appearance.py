"""The offline PPCA of each view, by batch EM, from which every face's own model starts."""

import math
import random

import numpy as np

from tracker_core.appearance.mppca import Mppca
from tracker_core.appearance.patches import sample_patches
from tracker_core.appearance.ppca import LATENT_SIZE, em_step
from tracker_core.arrays import Floats
from tracker_core.frame import WINDOW_FACE_PX, Window
from tracker_core.imaging import standardise
from tracker_core.pose import VIEW_COUNT, view_shares
from tracker_core.results import VIEWS
from tracker_core.training.corpus import YAW, Corpus
from tracker_core.training.sampling import Sampler

_FACES = 30_000
_ITERATIONS = 200
_SIDE = 56


def fit_ppca(patches: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, float]:
    """Mean, basis and noise variance."""
    covariance = np.cov(patches, rowvar=False, bias=True).astype(np.float32)
    basis, noise = rng.standard_normal((LATENT_SIZE, len(covariance)), np.float32), 1.0
    for _ in range(_ITERATIONS):
        noise = em_step(basis, noise, basis @ covariance, float(covariance.trace()))
    return patches.mean(axis=0), basis, noise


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
    return Mppca(np.array(means), np.array(bases), np.array(noises), np.zeros(VIEW_COUNT))
