"""How the generic model weights particles and views."""

import math

import numpy as np

from tracker_core.arrays import Doubles, compiled
from tracker_core.filtering.particles import LOG_HEIGHT, WEIGHT, X, Y, reweight
from tracker_core.pose import VIEW_COUNT

# How far a sure and a doubtful sighting's box may be from the truth, in face heights.
_SURE_ERROR, _DOUBTFUL_ERROR = 0.025, 0.08
# The background class: what a box earns where the model sees no face.
BACKGROUND = 1e-6


@compiled
def weigh_by_generic(
    cloud: Doubles,
    predicted_views: Doubles,
    box: tuple[float, float, float],
    face_probability: float,
    seen_views: Doubles,
) -> Doubles:
    """Multiply the weights by the generic factor of eq. 6 (2008), and return eq. 16's posterior.

    P(view | image, particle) is the model's output times the particle's agreement with its `box`.
    Weights are summed over views for the cloud, and over particles for the views.
    """
    error = _DOUBTFUL_ERROR + face_probability * (_SURE_ERROR - _DOUBTFUL_ERROR)
    view_ratios = VIEW_COUNT * seen_views  # divided by a flat view prior
    any_view = np.sum(predicted_views * view_ratios)
    log_likelihoods, face, background = np.empty(len(cloud)), 0.0, 0.0
    for index, particle in enumerate(cloud):
        shift = ((particle[X] - box[0]) ** 2 + (particle[Y] - box[1]) ** 2) / math.exp(2 * box[2])
        distance = (shift + (particle[LOG_HEIGHT] - box[2]) ** 2) / error**2
        agreement = face_probability * math.exp(-0.5 * distance)
        log_likelihoods[index] = math.log(agreement * any_view + BACKGROUND)
        face += particle[WEIGHT] * agreement
        background += particle[WEIGHT] * BACKGROUND
    reweight(cloud, log_likelihoods)
    posterior: Doubles = predicted_views * (face * view_ratios + background)
    posterior /= posterior.sum()
    return posterior
