"""What the tracker reports. Lengths are pixels of the full frame, and angles are degrees."""

from dataclasses import dataclass, field
from typing import Literal

VIEWS = ("full_left", "half_left", "frontal", "half_right", "full_right")


@dataclass(slots=True)
class Box:
    """Forehead to chin and cheek to cheek, from the frame's top-left corner."""

    x: float
    y: float
    width: float
    height: float


@dataclass(slots=True)
class Pose:
    """The likeliest of the five views, and the probability of each."""

    view: str
    posterior: dict[str, float]


@dataclass(slots=True)
class Angles:
    """Positive yaw points the nose to the image's right, pitch up, and roll clockwise."""

    yaw: float
    pitch: float | None
    roll: float | None


@dataclass(slots=True)
class Face:
    id: int
    state: Literal["tracked", "occluded"]
    confidence: float
    box: Box
    pose: Pose
    angles: Angles


@dataclass(slots=True)
class Summary:
    """One face's time in the stream. Seconds in a pose and facing count only while `tracked`."""

    face_id: int
    first_seen_ms: float
    last_seen_ms: float
    in_view_s: float
    facing_s: float
    pose_s: dict[str, float]
    zones: dict[str, float] = field(default_factory=dict)  # seconds in each
    targets: dict[str, float] = field(default_factory=dict)  # seconds looking at each


@dataclass(slots=True)
class Event:
    type: Literal["appeared", "lost", "returned"]
    face_id: int


@dataclass(slots=True)
class Ended:
    """A face is forgotten, or has proved to be an earlier one, which takes over its summary."""

    type: Literal["ended"]
    face_id: int
    summary: Summary | None = None
    merged_into: int | None = None


@dataclass(slots=True)
class FrameResult:
    faces: list[Face]
    events: list[Event | Ended]
    capped: bool  # a face is left out because `max_faces` are tracked already
