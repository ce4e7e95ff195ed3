"""The trained weights: loaded once a process, and shared read-only by every tracker."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tracker_core.appearance.mppca import Mppca
from tracker_core.generic.classifiers import ViewClassifiers
from tracker_core.generic.model import GenericModel
from tracker_core.generic.network import NetworkModel
from tracker_core.identity.embedder import Embedder
from tracker_core.options import GenericName

SHIPPED_WEIGHTS = Path(__file__).parent / "weights"


@dataclass(frozen=True, slots=True, eq=False)
class Models:
    generic: GenericModel
    embedder: Embedder
    initial_appearance: Mppca


@functools.cache
def load_models(folder: Path = SHIPPED_WEIGHTS, generic: GenericName = "network") -> Models:
    """Load the shipped weights, or a folder that `facetrack train` wrote."""
    with np.load(folder / "appearance.npz") as arrays:
        appearance = Mppca(**arrays)
    model = (
        NetworkModel(folder) if generic == "network" else ViewClassifiers(folder / f"{generic}.npz")
    )
    return Models(model, Embedder(folder / "embedder.onnx"), appearance)
