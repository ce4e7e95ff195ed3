"""The view's own dynamics. With only five views, exact probabilities replace samples."""

import math

import numpy as np

from tracker_core.arrays import Doubles, compiled
from tracker_core.pose import VIEW_COUNT

_DWELL_S = 0.03
# Of the probability that leaves a view, the part that may land on any view and not a neighbour.
_LEAP = 0.3
KEPT_VIEWS = 3


@compiled
def predict_views(views: Doubles, elapsed_s: float, switching: bool) -> Doubles:
    """The view transition of eq. 2 (2008).

    With `switching` it is eq. 8 (2005): moves go only to a neighbour, and the three views around
    the likeliest are kept.
    """
    moving, leap = 1 - math.exp(-elapsed_s / _DWELL_S), 0.0 if switching else _LEAP
    first = min(max(int(views.argmax()) - 1, 0), VIEW_COUNT - KEPT_VIEWS)
    predicted = np.zeros(VIEW_COUNT)
    for view in range(VIEW_COUNT):
        if not switching or first <= view < first + KEPT_VIEWS:
            nearby = views[max(view - 1, 0)] + views[view] + views[min(view + 1, VIEW_COUNT - 1)]
            arriving = (1 - leap) * nearby / 3 + leap / VIEW_COUNT
            predicted[view] = (1 - moving) * views[view] + moving * arriving
    predicted /= predicted.sum()
    return predicted
