"""Probabilistic PCA, without ever forming a 400 x 400 matrix. Equations are Wang and Ji's (2008).

A model is a mean (d,), a basis (q, d), which is the paper's W transposed, and a noise variance.
The basis rows are orthogonal and longest first, so the paper's M is diagonal.
"""

import math

import numpy as np

from tracker_core.arrays import Doubles, Floats, compiled

LATENT_SIZE = 5
# A spare basis row lets a new direction gather weight until it earns a place among the five.
KEPT_ROWS = LATENT_SIZE + 1
# Patches have unit variance. Without a floor, a still face would shrink its model to a point.
NOISE_FLOOR = 0.02
_NEGLIGIBLE_VARIANCE = 1e-6


@compiled
def _dot(first: Floats, second: Floats) -> np.float32:
    total = np.float32(0.0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@compiled
def log_density(patches: Floats, mean: Floats, basis: Floats, noise: float) -> Doubles:
    """Eq. 11 for each patch, by the Woodbury identity."""
    q, d = LATENT_SIZE, basis.shape[1]
    lengths = np.array([_dot(row, row) for row in basis])
    variances = lengths[:q] + noise
    noise += lengths[q:].sum() / (d - q)  # the spare row counts as noise
    log_det_c = (d - q) * math.log(noise) + np.log(variances).sum()
    explained = (1 - noise / variances) / (lengths[:q] + _NEGLIGIBLE_VARIANCE)
    densities, residual = np.empty(len(patches)), np.empty(d, np.float32)
    for index in range(len(patches)):
        for k in range(d):
            residual[k] = patches[index, k] - mean[k]
        distance = float(_dot(residual, residual))
        for i in range(q):
            distance -= _dot(basis[i], residual) ** 2 * explained[i]
        densities[index] = -0.5 * (d * math.log(2 * math.pi) + log_det_c + distance / noise)
    return densities


@compiled
def absorb(patch: Floats, mean: Floats, basis: Floats, noise: float, rate: float) -> float:
    """Eq. 14, then the fixed point of eq. 15, in place. Returns the new noise variance.

    The previous S is noise I plus the basis rows' outer products. The new S is a multiple of I plus
    the outer products of q + 1 rows, so its leading eigenvectors come from their small Gram matrix.
    """
    q, d = basis.shape
    rows, gram = np.empty((q + 1, d), np.float32), np.empty((q + 1, q + 1))
    for k in range(d):
        rows[q, k] = np.float32(math.sqrt(rate)) * (patch[k] - mean[k])
        mean[k] += np.float32(rate) * (patch[k] - mean[k])
    for i in range(q + 1):
        for k in range(d if i < q else 0):
            rows[i, k] = np.float32(math.sqrt(1 - rate)) * basis[i, k]
        for j in range(i + 1):
            gram[i, j] = gram[j, i] = _dot(rows[i], rows[j])
    variances, mixes = np.linalg.eigh(gram)  # ascending
    spilled = max(variances[0], 0.0) / (d - q)
    for i in range(q):
        variance = variances[q - i]
        length = math.sqrt(1 - spilled / variance) if variance > _NEGLIGIBLE_VARIANCE else 0.0
        basis[i] = 0.0
        for j in range(q + 1):
            mix = np.float32(length * mixes[j, q - i])
            for k in range(d):
                basis[i, k] += mix * rows[j, k]
    return float(max((1 - rate) * noise + spilled, NOISE_FLOOR))
