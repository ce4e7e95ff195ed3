"""Probabilistic PCA, without ever forming a 400 x 400 matrix. Equations are Wang and Ji's (2008).

A model is a mean (d,), a basis (q, d), which is the paper's W transposed, and a noise variance.
The basis rows are orthogonal, which makes the paper's M diagonal.
"""

import math

import numpy as np

from tracker_core.arrays import Doubles, Floats, compiled

LATENT_SIZE = 5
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
    q, d = basis.shape
    m, log_det_c = np.empty(q), (d - q) * math.log(noise)
    for i in range(q):
        m[i] = _dot(basis[i], basis[i]) + noise
        log_det_c += math.log(m[i])
    densities, residual = np.empty(len(patches)), np.empty(d, np.float32)
    for index in range(len(patches)):
        for k in range(d):
            residual[k] = patches[index, k] - mean[k]
        distance = float(_dot(residual, residual))
        for i in range(q):
            distance -= _dot(basis[i], residual) ** 2 / m[i]
        densities[index] = -0.5 * (d * math.log(2 * math.pi) + log_det_c + distance / noise)
    return densities


@compiled
def absorb(patch: Floats, mean: Floats, basis: Floats, noise: float, rate: float) -> float:
    """Eq. 14, then the fixed point of eq. 15, in place. Returns the new noise variance.

    The model's own covariance stands in for the previous S. The new S is then a multiple of I plus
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
