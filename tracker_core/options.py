"""What a user may choose about one stream's tracking."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from tracker_core.places import Polygon, Target, check_targets, check_zones

MethodName = Literal["collaborative", "factorial", "generic", "template"]
GenericName = Literal["network", "adaboost", "svm"]

SMALLEST_MIN_FACE_PX = 12


class Region(NamedTuple):
    """A rectangle in fractions of the frame, so that it survives a change of resolution."""

    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True, slots=True, kw_only=True)
class TrackerOptions:
    method: MethodName = "collaborative"
    fps: float = 30.0
    min_face_px: float | None = None
    max_faces: int = 64
    max_remembered: int = 128
    remember_s: float = 30.0
    ignore_regions: tuple[Region, ...] = ()
    zones: Mapping[str, Polygon] = field(default_factory=dict, hash=False)
    targets: Mapping[str, Target] = field(default_factory=dict, hash=False)
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in get_args(MethodName):
            raise ValueError(f"method is {self.method!r}; choose from {get_args(MethodName)}")
        least = {"fps": 0.001, "min_face_px": SMALLEST_MIN_FACE_PX, "max_faces": 1}
        for name in (*least, "max_remembered", "remember_s", "seed"):
            value = getattr(self, name)
            if value is not None and not least.get(name, 0) <= value < math.inf:
                raise ValueError(f"{name} is {value}; it must be at least {least.get(name, 0)}")
        for region in self.ignore_regions:
            if not all(0 <= value <= 1 for value in region):
                raise ValueError(
                    f"region {tuple(region)} must be in fractions of the frame, 0 to 1"
                )
        # A target may be given as it is in a session's JSON.
        targets = {n: Target(**t) if isinstance(t, Mapping) else t for n, t in self.targets.items()}
        object.__setattr__(self, "targets", targets)
        check_zones(self.zones)
        check_targets(self.targets, self.zones)

    def smallest_face_px(self, width: int, height: int) -> float:
        # 21 px at 240 lines, 30 at 480, 54 at 1080: scanning then costs less than decoding.
        default = max(20, 11 + min(width, height) / 25)
        return self.min_face_px or default
