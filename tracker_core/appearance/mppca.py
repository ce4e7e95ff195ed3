"""The specific model of Wang and Ji (2008): a mixture of five PPCA models, learned online."""

import math

import msgspec
import numpy as np

from tracker_core.appearance.patches import PATCH_PX, PATCH_SIZE, sample_patches
from tracker_core.appearance.ppca import KEPT_ROWS, LATENT_SIZE, absorb, log_density
from tracker_core.arrays import Doubles, Floats, Pixels, compiled
from tracker_core.frame import Window
from tracker_core.pose import VIEW_COUNT

# Sec. V-A: the generic model tracks alone until this many faces are learned.
WARM_UP_FACES = 10
# The offline model counts as this many faces, so that the first one does not erase it.
OFFLINE_FACES = 2.0
MEMORY_S = 1.0
# Neighbouring pixels are far from independent, so raw densities would pick a single particle.
TEMPER = 0.02
_VIEW_TEMPER = 1 / PATCH_SIZE
_NEGLIGIBLE_VIEW = 0.05
_LIKELIHOOD_RANGE = 6.0


@compiled
def view_log_terms(
    patches: Floats, means: Floats, bases: Floats, noises: Doubles, views: Doubles, temper: float
) -> Doubles:
    """(n, 5) logs of the terms of eq. 7 and 12, with each density raised to `temper`."""
    terms = np.full((len(patches), VIEW_COUNT), -np.inf)
    for view in range(VIEW_COUNT):
        if views[view] > _NEGLIGIBLE_VIEW:
            densities = log_density(patches, means[view], bases[view], noises[view])
            for index in range(len(patches)):
                terms[index, view] = math.log(views[view]) + temper * densities[index]
    return terms


@compiled
def mixture_log_likelihood(
    patches: Floats, means: Floats, bases: Floats, noises: Doubles, views: Doubles
) -> Doubles:
    """Eq. 7, tempered, relative to the best patch, and floored so that it never overrules."""
    terms = view_log_terms(patches, means, bases, noises, views, TEMPER)
    best, totals = terms.max(), np.empty(len(patches))
    for index in range(len(patches)):
        total = math.exp(-_LIKELIHOOD_RANGE)
        for view in range(VIEW_COUNT):
            total += math.exp(terms[index, view] - best)
        totals[index] = math.log(total)
    return totals


@compiled
def online_em(
    patches: Floats,
    means: Floats,
    bases: Floats,
    noises: Doubles,
    counts: Doubles,
    views: Doubles,
    least_rate: float,
) -> None:
    """Eq. 13 to 15 for the one patch given. A view's own count replaces eq. 14's t times pi."""
    terms = view_log_terms(patches, means, bases, noises, views, _VIEW_TEMPER)[0]
    shares = np.exp(terms - terms.max())
    total = shares.sum()
    for view in range(VIEW_COUNT):
        share = shares[view] / total
        if share > _NEGLIGIBLE_VIEW:
            counts[view] += share
            rate = share * max(1 / (counts[view] + OFFLINE_FACES), least_rate)
            noises[view] = absorb(patches[0], means[view], bases[view], noises[view], rate)


class Mppca(msgspec.Struct, tag="mppca", eq=False):
    means: Floats  # (5, 400)
    bases: Floats  # (5, 6, 400)
    noises: Doubles  # (5,) variances
    counts: Doubles  # (5,) faces learned in each view

    def copy(self) -> "Mppca":
        return Mppca(self.means.copy(), self.bases.copy(), self.noises.copy(), self.counts.copy())

    def is_whole(self) -> bool:
        shapes = (self.means.shape, self.bases.shape, self.noises.shape, self.counts.shape)
        mean, basis = (VIEW_COUNT, PATCH_SIZE), (VIEW_COUNT, KEPT_ROWS, PATCH_SIZE)
        return shapes == (mean, basis, (VIEW_COUNT,), (VIEW_COUNT,)) and self.noises.min() > 0

    def log_likelihood(self, window: Window, boxes: Doubles, views: Doubles) -> Doubles:
        if sum(self.counts.tolist()) < WARM_UP_FACES:
            return np.zeros(len(boxes))
        patches = sample_patches(window, boxes)
        return mixture_log_likelihood(patches, self.means, self.bases, self.noises, views)

    def learn(self, window: Window, box: Doubles, views: Doubles, elapsed_s: float) -> None:
        least_rate = 1 - math.exp(-elapsed_s / MEMORY_S)
        patch = sample_patches(window, box)
        online_em(patch, self.means, self.bases, self.noises, self.counts, views, least_rate)

    def picture(self, zoom: int = 4) -> Pixels:
        """The paper's Fig. 6: a row for each view, holding its mean and then its basis images."""
        images = np.concatenate((self.means[:, None], self.bases[:, :LATENT_SIZE]), axis=1)
        images = images - images.min(axis=2, keepdims=True)
        images *= 255 / (images.max(axis=2, keepdims=True) + 1e-12)
        tiles = images.astype(np.uint8).reshape(VIEW_COUNT, -1, PATCH_PX, PATCH_PX)
        sheet: Pixels = tiles.transpose(0, 2, 1, 3).reshape(VIEW_COUNT * PATCH_PX, -1)
        return sheet.repeat(zoom, axis=0).repeat(zoom, axis=1)
