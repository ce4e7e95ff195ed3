"""Zones, in which a face may stand, and targets, at which it may look."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tracker_core.results import Face

# Corners as x and y, in fractions of the frame.
Polygon = Sequence[tuple[float, float]]


class Target(NamedTuple):
    """Where a head points when it faces something: least and greatest degrees."""

    yaw: tuple[float, float]
    pitch: tuple[float, float] | None = None
    zone: str | None = None  # the angles hold only for a face in this zone


class Places(NamedTuple):
    """For each zone whether a face is in it, and for each target whether the face looks at it."""

    zones: dict[str, bool]
    targets: dict[str, bool]


def check_zones(zones: Mapping[str, Polygon]) -> None:
    for name, corners in zones.items():
        if not all(0 <= x <= 1 and 0 <= y <= 1 for x, y in corners):
            raise ValueError(f"zone {name!r} must be in fractions of the frame, 0 to 1")
        rays = [complex(x - corners[0][0], y - corners[0][1]) for x, y in corners]
        longest = max(rays, key=abs, default=0j)
        if all(abs((ray * longest.conjugate()).imag) < 1e-12 for ray in rays):
            raise ValueError(f"zone {name!r} needs three corners that are not in one line")


def check_targets(targets: Mapping[str, Target], zones: Mapping[str, Polygon]) -> None:
    for name, target in targets.items():
        if not all(-180 <= low <= high <= 180 for low, high in filter(None, target[:2])):
            raise ValueError(f"target {name!r} needs its angles as least, greatest: -180 to 180")
        if target.zone is not None and target.zone not in zones:
            raise ValueError(f"target {name!r} names the zone {target.zone!r}, which is not given")


def contains(corners: Polygon, x: float, y: float) -> bool:
    """By the even-odd rule. A point on the edge between two zones is in exactly one of them."""
    inside, previous = False, corners[-1]
    for corner in corners:
        (x0, y0), (x1, y1) = (previous, corner) if previous[1] < corner[1] else (corner, previous)
        if y0 <= y < y1 and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0):
            inside = not inside
        previous = corner
    return inside


def _within_frame(fraction: float) -> float:
    return min(max(fraction, 1e-9), 1 - 1e-9)


def _looks_at(face: Face, target: Target) -> bool:
    yaw, pitch = face.angles.yaw, face.angles.pitch
    is_level = pitch is None or not target.pitch or target.pitch[0] <= pitch <= target.pitch[1]
    return face.state == "tracked" and is_level and target.yaw[0] <= yaw <= target.yaw[1]


def places_of(
    face: Face, width: int, height: int, zones: Mapping[str, Polygon], targets: Mapping[str, Target]
) -> Places:
    """A face is where the centre of its box is, or the nearest point of the frame."""
    box = face.box
    x = _within_frame((box.x + box.width / 2) / width)
    y = _within_frame((box.y + box.height / 2) / height)
    inside = {name: contains(corners, x, y) for name, corners in zones.items()}
    looking = {
        name: (target.zone is None or inside[target.zone]) and _looks_at(face, target)
        for name, target in targets.items()
    }
    return Places(inside, looking)


def add_seconds(account: dict[str, float], shares: Mapping[str, float], seconds: float = 1) -> None:
    """Credit each name with its share of `seconds`. A name with no share is entered too."""
    for name, share in shares.items():
        account[name] = account.get(name, 0.0) + share * seconds
