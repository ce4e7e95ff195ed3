"""The network that turns a face into a unit vector, close to others of the same person."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tracker_core.arrays import Floats
from tracker_core.generic.layout import CROP_PX, IDENTITY_FACE_PX
from tracker_core.generic.network import OnnxNetwork
from tracker_core.generic.sightings import Sighting
from tracker_core.imaging import Pyramid, standardise
from tracker_core.pose import lean


def upright_turn(yaw: float, pitch: float, roll: float) -> float:
    """The turn of a crop in which the head stands upright, or none where angles are unknown."""
    return 0.0 if math.isnan(roll) else lean(yaw, pitch, roll)


class Embedder:
    def __init__(self, path: Path) -> None:
        self._network = OnnxNetwork(path)
        # Vectors from different weights cannot be compared, so stored ones carry this.
        self.fingerprint = hashlib.sha256(path.read_bytes()).hexdigest()[:16]

    def __call__(self, pyramid: Pyramid, faces: Sequence[Sighting]) -> list[Floats]:
        if not faces:
            return []
        crops = np.empty((len(faces), CROP_PX, CROP_PX), np.float32)
        for crop, face in zip(crops, faces, strict=True):
            step, turn = face.height / IDENTITY_FACE_PX, upright_turn(*face.angles.tolist())
            standardise(pyramid.window(face.x, face.y, step, (CROP_PX, CROP_PX), turn), crop)
        vectors = self._network(crops)[:, :, 0, 0]
        return [vector / np.float32(math.sqrt(vector @ vector) + 1e-9) for vector in vectors]
