"""The particle filter over position, size and velocity. It knows nothing of faces.

A cloud is an (n, 6) array whose columns are named below. Spreads are in face heights.
"""

import math

import numpy as np

from tracker_core.arrays import Doubles, compiled

X, Y, LOG_HEIGHT, SPEED_X, SPEED_Y, WEIGHT = range(6)  # pixels, pixels a second, probability
POSITION, SPEED = slice(X, Y + 1), slice(SPEED_X, SPEED_Y + 1)
COLUMNS = 6
COUNT = 24

# Of every four particles, this many are drawn at the guide and the rest from the motion model.
_GUIDED_IN_FOUR = 3
GUIDE_SPREAD = 0.03
_VELOCITY_MEMORY_S = 0.06


def cloud_at(x: float, y: float, height: float, speed_x: float, speed_y: float) -> Doubles:
    return np.tile((x, y, math.log(height), speed_x, speed_y, 1 / COUNT), (COUNT, 1))


@compiled
def resample(cloud: Doubles, offset: float) -> Doubles:
    """Systematic resampling; `offset` is uniform in [0, 1)."""
    chosen = np.empty_like(cloud)
    parent, reached = 0, cloud[0, WEIGHT]
    for index in range(len(cloud)):
        while reached < (index + offset) / len(cloud) and parent < len(cloud) - 1:
            parent += 1
            reached += cloud[parent, WEIGHT]
        for column in range(WEIGHT):
            chosen[index, column] = cloud[parent, column]
        chosen[index, WEIGHT] = 1 / len(cloud)
    return chosen


@compiled
def propagate(
    cloud: Doubles,
    noise: Doubles,
    elapsed_s: float,
    spreads: tuple[float, float],
    guide: tuple[float, float, float],
) -> None:
    """Move each particle, in place, and weight it by motion prior over proposal.

    `noise` is (n / 2, 3) standard normal, each row used with both signs so that the draws add no
    drift. `spreads` are the motion model's, for position and size. `guide` is a box (x, y, log
    height) at which to draw most particles, or NaN for none.
    """
    height = math.exp(cloud[0, LOG_HEIGHT])
    motion = (spreads[0] * height, spreads[0] * height, spreads[1])
    tight = (GUIDE_SPREAD * height, GUIDE_SPREAD * height, min(GUIDE_SPREAD, spreads[1]))
    guided = not math.isnan(guide[0])
    share = _GUIDED_IN_FOUR / 4
    follow = (1 - math.exp(-elapsed_s / _VELOCITY_MEMORY_S)) / elapsed_s
    for index, particle in enumerate(cloud):
        at_guide = guided and index // 2 % 4 < _GUIDED_IN_FOUR
        log_ratio = 0.0  # of the guide's density to the motion model's
        for axis in range(3):
            expected = particle[axis] + (elapsed_s * particle[SPEED_X + axis] if axis < 2 else 0.0)
            draw = noise[index // 2, axis] * (1 if index % 2 else -1)
            value = guide[axis] + draw * tight[axis] if at_guide else expected + draw * motion[axis]
            log_ratio += 0.5 * ((value - expected) / motion[axis]) ** 2
            log_ratio -= 0.5 * ((value - guide[axis]) / tight[axis]) ** 2
            log_ratio += math.log(motion[axis] / tight[axis])
            particle[axis] = value
            if axis < 2:
                particle[SPEED_X + axis] += follow * (value - expected)
        if guided:
            particle[WEIGHT] /= 1 - share + share * math.exp(min(log_ratio, 50.0))


@compiled
def reweight(cloud: Doubles, log_likelihoods: Doubles) -> None:
    best, total = log_likelihoods.max(), 0.0
    for index in range(len(cloud)):
        cloud[index, WEIGHT] *= math.exp(log_likelihoods[index] - best)
        total += cloud[index, WEIGHT]
    for index in range(len(cloud)):
        cloud[index, WEIGHT] /= total


@compiled
def estimate(cloud: Doubles) -> Doubles:
    """The posterior mean, as a cloud of one: sec. V-B of the 2008 paper, eq. 12 of the 2005 one."""
    mean = np.zeros((1, COLUMNS))
    for particle in cloud:
        for column in range(WEIGHT):
            mean[0, column] += particle[WEIGHT] * particle[column]
    return mean
