"""The slow memory: a few embeddings that cover how one person has looked."""

import numpy as np

from tracker_core.arrays import Floats
from tracker_core.generic.layout import EMBEDDING_SIZE

CAPACITY = 24
EMPTY = np.empty((0, EMBEDDING_SIZE), np.float32)
_SAME_LOOK = 0.95


def with_look(gallery: Floats, embedding: Floats) -> Floats:
    """Add a look, unless it is there already. A full gallery drops its most redundant one."""
    if len(gallery) and (gallery @ embedding).max() > _SAME_LOOK:
        return gallery
    if len(gallery) >= CAPACITY:
        redundancy = np.triu(gallery @ gallery.T, 1).max(axis=1)
        gallery = np.delete(gallery, redundancy.argmax(), axis=0)
    return np.concatenate((gallery, embedding[None]))


def likeness(gallery: Floats, looks: Floats) -> float:
    """The cosine between the closest pair of looks."""
    return float((gallery @ looks.T).max())
