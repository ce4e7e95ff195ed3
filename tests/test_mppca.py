"""The fast MPPCA against the paper's dense equations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from tests.scenes import carphone, centre
from tracker_core import Tracker, load_models
from tracker_core.appearance import mppca, ppca
from tracker_core.appearance.patches import sample_patches
from tracker_core.frame import WINDOW_FACE_PX, Window
from tracker_core.generic.model import cut_windows
from tracker_core.imaging import Pyramid
from tracker_core.training.appearance import em_step

seeds = st.integers(0, 2**32 - 1)


def random_model(seed, size=60):
    rng = np.random.default_rng(seed)
    mean, basis = rng.standard_normal(size, "f"), rng.standard_normal((5, size), "f")
    basis = np.linalg.svd(basis, full_matrices=False)[2] * rng.uniform(1, 4, (5, 1)).astype("f")
    return mean, basis, rng.uniform(0.05, 1), rng.standard_normal((3, size), "f")


def covariance(basis, noise):
    basis = basis.astype(float)
    return noise * np.eye(basis.shape[1]) + basis.T @ basis


def dense_step(patch, mean, s, rate):
    """Eq. 14 as printed, and the maximum-likelihood PPCA of the new S."""
    residual = patch.astype(float) - mean
    s = s + rate * (np.outer(residual, residual) - s)
    variances, directions = np.linalg.eigh(s)
    noise = variances[:-5].mean()
    basis = (directions[:, -5:] * np.sqrt(variances[-5:] - noise)).T
    return mean + rate * residual, s, covariance(basis, noise)


@pytest.fixture(scope="module")
def real_patches():
    tracker, patches = Tracker(), []
    for frame in carphone():
        (face,) = tracker.update(frame).faces
        place = (*centre(face), face.box.height / WINDOW_FACE_PX)
        window = Window(cut_windows(Pyramid(frame[..., 1].copy()), [place], (56, 56))[0], *place)
        patches += [*sample_patches(window, np.array([[*centre(face), np.log(face.box.height)]]))]
    return np.array(patches)


@given(seeds)
def test_density_equals_the_dense_gaussian(seed):
    mean, basis, noise, patches = random_model(seed)
    dense = multivariate_normal(mean, covariance(basis, noise)).logpdf(patches)
    assert ppca.log_density(patches, mean, basis, noise) == pytest.approx(dense, rel=1e-4)


@given(seeds)
def test_density_with_a_spare_row_is_that_of_the_best_five(seed):
    mean, basis, noise, patches = random_model(seed)
    rows = np.pad(basis, ((0, 1), (0, 0)))
    dense_mean, _, dense = dense_step(patches[0], mean, covariance(basis, noise), 0.2)
    noise = ppca.absorb(patches[0], mean, rows, noise, 0.2)
    expected = multivariate_normal(dense_mean, dense).logpdf(patches)
    assert ppca.log_density(patches, mean, rows, noise) == pytest.approx(expected, rel=1e-4)


@given(seeds, st.floats(0.01, 0.5))
def test_one_update_equals_equation_14_and_is_a_fixed_point_of_equation_15(seed, rate):
    mean, basis, noise, patches = random_model(seed)
    dense_mean, s, dense = dense_step(patches[0], mean, covariance(basis, noise), rate)
    noise = ppca.absorb(patches[0], mean, basis, noise, rate)
    assert np.abs(mean - dense_mean).max() < 1e-4
    assert np.abs(covariance(basis, noise) - dense).max() < 1e-4
    w, same_noise = em_step(basis.T.astype(float), noise, s)
    assert np.abs(w - basis.T).max() < 1e-4 and same_noise == pytest.approx(noise, abs=1e-4)


def test_many_updates_stay_near_a_model_that_keeps_the_whole_covariance(real_patches):
    start = load_models().initial_appearance.copy()
    mean, basis, noise = start.means[2], start.bases[2], start.noises[2]
    dense_mean, s, gaps = mean.copy(), covariance(basis, noise), []
    dense = s
    for count, patch in enumerate(real_patches, 1):
        if count % 4 == 0:
            expected = multivariate_normal(dense_mean, dense).logpdf(patch)
            gaps.append(abs(ppca.log_density(patch[None], mean, basis, noise) - expected) / 400)
        rate = max(1 / (count + 2), 1 / 30)
        dense_mean, s, dense = dense_step(patch, dense_mean, s, rate)
        noise = ppca.absorb(patch, mean, basis, noise, rate)
    assert mean == pytest.approx(dense_mean, abs=1e-4)
    assert np.mean(gaps) < 0.1  # nats a pixel


def dense_terms(model, patches, views, temper):
    densities = [
        multivariate_normal(mean, covariance(basis, noise)).logpdf(patches)
        for mean, basis, noise in zip(model.means, model.bases, model.noises, strict=True)
    ]
    return np.log(views) + temper * np.transpose(densities)


def test_mixture_likelihood_is_equation_7(real_patches):
    model, views = load_models().initial_appearance, np.array([0.1, 0.2, 0.4, 0.2, 0.1])
    patches = real_patches[::20].copy()
    fast = mppca.mixture_log_likelihood(patches, model.means, model.bases, model.noises, views)
    dense = logsumexp(dense_terms(model, patches, views, mppca.TEMPER), axis=1)
    assert softmax(fast) == pytest.approx(softmax(dense), abs=2e-3)


def test_views_share_a_face_by_equation_13(real_patches):
    model, views = load_models().initial_appearance.copy(), np.array([0.15, 0.2, 0.3, 0.2, 0.15])
    expected = softmax(dense_terms(model, real_patches[0], views, 1 / 400))
    mppca.online_em(
        real_patches[:1], model.means, model.bases, model.noises, model.counts, views, 0.0
    )
    assert model.counts == pytest.approx(expected, abs=1e-4)


def test_a_face_that_never_changes_leaves_the_model_able_to_learn(real_patches):
    start = load_models().initial_appearance.copy()
    mean, basis, noise = start.means[2], start.bases[2], start.noises[2]
    for _ in range(5000):
        noise = ppca.absorb(real_patches[0], mean, basis, noise, 0.1)
    assert noise >= ppca.NOISE_FLOOR
    for patch in real_patches:
        noise = ppca.absorb(patch, mean, basis, noise, 0.1)
    assert np.linalg.norm(basis) > 1
