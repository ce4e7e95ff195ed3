"""Probabilistic PCA, without ever forming a 400 x 400 matrix. Equations are Wang and Ji's (2008).

A model is a mean (d,), a basis (q, d), which is the paper's W transposed, and a noise variance.
"""

import math

import numpy as np

from tracker_core.arrays import Doubles, Floats, compiled

LATENT_SIZE = 5
# Patches have unit variance. Without a floor, a still face would shrink its model to a point.
NOISE_FLOOR = 0.02


@compiled
def _dot(first: Floats, second: Floats) -> np.float32:
    total = np.float32(0.0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@compiled
def _products(first: Floats, second: Floats) -> Doubles:
    """first @ second.T; numba's own product would need SciPy at run time."""
    products = np.empty((len(first), len(second)))
    for i in range(len(first)):
        for j in range(len(second)):
            products[i, j] = _dot(first[i], second[j])
    return products


@compiled
def _invert(matrix: Doubles) -> float:
    """Invert a positive definite matrix in place, and return the log of its determinant."""
    size, log_determinant = len(matrix), 0.0
    for i in range(size):
        pivot = matrix[i, i]
        log_determinant += math.log(pivot)
        matrix[i, i] = 1.0
        for k in range(size):
            matrix[i, k] /= pivot
        for j in range(size):
            if j != i:
                factor, matrix[j, i] = matrix[j, i], 0.0
                for k in range(size):
                    matrix[j, k] -= factor * matrix[i, k]
    return log_determinant


@compiled
def _latent_matrix(basis: Floats, noise: float) -> Doubles:
    """The paper's M."""
    m = _products(basis, basis)
    for i in range(len(m)):
        m[i, i] += noise
    return m


@compiled
def log_density(patches: Floats, mean: Floats, basis: Floats, noise: float) -> Doubles:
    """Eq. 11 for each patch, by the Woodbury identity."""
    q, d = basis.shape
    m_inverse = _latent_matrix(basis, noise)
    log_det_c = _invert(m_inverse) + (d - q) * math.log(noise)
    densities, residual, along = np.empty(len(patches)), np.empty(d, np.float32), np.empty(q)
    for index in range(len(patches)):
        for k in range(d):
            residual[k] = patches[index, k] - mean[k]
        for i in range(q):
            along[i] = _dot(basis[i], residual)
        distance = float(_dot(residual, residual))
        for i in range(q):
            for j in range(q):
                distance -= along[i] * m_inverse[i, j] * along[j]
        densities[index] = -0.5 * (d * math.log(2 * math.pi) + log_det_c + distance / noise)
    return densities


@compiled
def em_step(basis: Floats, noise: float, spread: Floats, trace: float) -> float:
    """Eq. 15: update `basis` in place and return the new noise variance.

    The sample covariance S enters only as `spread`, which is (S W) transposed, and its `trace`.
    """
    q, d = basis.shape
    m = _latent_matrix(basis, noise)
    # (noise I + M^-1 W'SW)^-1 is (noise M + W'SW)^-1 M, whose inverted part is symmetric.
    inner = _products(basis, spread)
    for i in range(q):
        for j in range(q):
            inner[i, j] += noise * m[i, j]
    _invert(inner)
    gram, explained = _products(spread, spread), 0.0
    basis[:] = 0.0
    for i in range(q):
        for j in range(q):
            explained += gram[i, j] * inner[i, j]
            mix = np.float32(0.0)
            for k in range(q):
                mix += np.float32(m[i, k] * inner[k, j])
            for k in range(d):
                basis[i, k] += mix * spread[j, k]
    return max((trace - explained) / d, NOISE_FLOOR)


@compiled
def absorb(patch: Floats, mean: Floats, basis: Floats, noise: float, rate: float) -> float:
    """Eq. 14 and 15 for one patch, in place; returns the new noise variance.

    The model's own covariance, noise I + W W', stands in for the previous S.
    """
    q, d = basis.shape
    residual = patch - mean
    m = _latent_matrix(basis, noise)
    spread = np.empty_like(basis)
    trace = rate * _dot(residual, residual) + (1 - rate) * (d - q) * noise
    for i in range(q):
        trace += (1 - rate) * m[i, i]
        fresh = np.float32(rate) * _dot(basis[i], residual)
        for k in range(d):
            spread[i, k] = fresh * residual[k]
        for j in range(q):
            kept = np.float32((1 - rate) * m[i, j])
            for k in range(d):
                spread[i, k] += kept * basis[j, k]
    for k in range(d):
        mean[k] += np.float32(rate) * residual[k]
    if trace < 1.05 * d * NOISE_FLOOR:
        # Nothing varies: steps from here on would only shrink the basis to zero, for good.
        return noise
    return em_step(basis, noise, spread, float(trace))
