"""The four methods. They differ only in what weights a particle."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tracker_core.appearance.histogram import BINS, Histogram
from tracker_core.appearance.mppca import Mppca
from tracker_core.options import MethodName

SpecificModel = Mppca | Histogram


@dataclass(frozen=True, slots=True, kw_only=True)
class Method:
    # Makes a new face's specific model, given the offline MPPCA.
    new_model: Callable[[Mppca], SpecificModel | None] = lambda _: None
    uses_generic: bool = True
    # The fast template leads whenever the generic model does not.
    uses_template: bool = False
    uses_colour: bool = False
    switches_views: bool = False


METHODS: dict[MethodName, Method] = {
    "collaborative": Method(new_model=Mppca.copy, uses_template=True),
    "factorial": Method(
        new_model=lambda _: Histogram(np.zeros(BINS)), uses_colour=True, switches_views=True
    ),
    "generic": Method(),
    "template": Method(uses_generic=False, uses_template=True),
}
