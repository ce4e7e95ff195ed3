"""Compiling or loading every kernel before the first real frame needs it."""

import dataclasses

import numpy as np

from tracker_core.appearance.mppca import WARM_UP_FACES
from tracker_core.arrays import Floats
from tracker_core.filtering.methods import METHODS
from tracker_core.generic.layout import FACE
from tracker_core.generic.model import GenericModel
from tracker_core.models import Models
from tracker_core.options import TrackerOptions
from tracker_core.tracker import Tracker


class _Credulous:
    """Runs a real model, then claims a face in the middle of whatever is not blank."""

    def __init__(self, model: GenericModel) -> None:
        self._model = model
        self.start_logit, self.keep_logit = model.start_logit, model.keep_logit

    def _claim(self, cells: Floats, windows: Floats) -> Floats:
        cells = cells * np.float32(0)  # keeps the NaN of a model without angles
        cells[:, FACE] = -20
        cells[:, FACE, cells.shape[2] // 2, cells.shape[3] // 2] = (
            20 if windows.std() > 0.1 else -20
        )
        return cells

    def score_windows(self, windows: Floats) -> Floats:
        return self._claim(self._model.score_windows(windows), windows)

    def score_crops(self, crops: Floats) -> Floats:
        return self._claim(self._model.score_crops(crops), crops)


def warm_up(models: Models) -> None:
    """Take a made-up face through its whole life, by every method."""
    models = dataclasses.replace(models, generic=_Credulous(models.generic))
    picture = np.random.default_rng(0).integers(0, 256, (60, 60), np.uint8)
    for method in METHODS:
        tracker = Tracker(TrackerOptions(method=method, max_faces=1), models)
        for image in [picture] * (WARM_UP_FACES + 3) + [picture * 0]:
            tracker.update(image)
