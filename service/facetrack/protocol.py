"""Every message on the wire. The server and the Python client both use these."""

import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from enum import IntEnum
from typing import Annotated, Any, Literal, Protocol

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    StrictInt,
    ValidationInfo,
    field_serializer,
    field_validator,
)

from tracker_core.options import SMALLEST_MIN_FACE_PX, MethodName, Region, TrackerOptions
from tracker_core.places import Target, check_targets, check_zones
from tracker_core.results import Ended, Event, Face, Summary

SUBPROTOCOL = "facetrack"
TOKEN_SUBPROTOCOL_PREFIX = "bearer."

MAX_URL_CHARS = 2048

CameraStatus = Literal["connecting", "up", "down"]
PeriodName = Literal["15min", "hour", "day"]
ErrorCode = Literal["bad_image", "too_large", "bad_message"]
Tag = str | StrictInt | Annotated[FiniteFloat, Field(strict=True)] | None
# The bound is the largest whole number that JavaScript holds exactly.
Timestamp = Annotated[float, Field(ge=-(2**53), le=2**53, allow_inf_nan=False)]
Fraction = Annotated[float, Field(ge=0, le=1)]


class CloseCode(IntEnum):
    NORMAL = 1000
    ABNORMAL = 1006
    INTERNAL_ERROR = 1011
    RESTARTING = 1012
    OVERLOADED = 1013
    NOT_AUTHORISED = 4401
    NO_SUCH_SESSION = 4404
    IDLE = 4408
    TAKEN_OVER = 4409


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class IgnoredRegion(_Request):
    """A rectangle in fractions of the frame's width and height."""

    x: Fraction
    y: Fraction
    width: Fraction
    height: Fraction


def _printable(name: str) -> str:
    if any(unicodedata.category(each) == "Cc" for each in name):
        raise ValueError("a name holds no control character")
    return name


_PlaceName = Annotated[str, Field(min_length=1, max_length=64), AfterValidator(_printable)]
_Corners = Annotated[tuple[tuple[float, float], ...], Field(min_length=3, max_length=64)]


class TargetAngles(_Request):
    """Where a head points when it faces the target: least and greatest degrees."""

    yaw: tuple[float, float]
    pitch: tuple[float, float] | None = None
    zone: str | None = Field(None, description="Only a face in this zone counts.")


class SessionOptions(_Request):
    model_config = ConfigDict(json_schema_extra={"examples": [{"delivery": "latest"}]})

    method: MethodName = "collaborative"
    delivery: Literal["every", "latest"] = Field(
        "every", description="Answer every frame, or let a newer frame replace a waiting one."
    )
    fps: float = Field(30, ge=0.001, le=1000, description="Times frames that have no timestamp.")
    min_face_px: float | None = Field(
        None,
        ge=SMALLEST_MIN_FACE_PX,
        le=65_535,
        description="By default from the frame's size: 30 at 640x480, 54 at 1080p.",
    )
    max_faces: int | None = Field(None, ge=1, description="By default the server's limit, 64.")
    remember_s: float = Field(
        30, ge=0, le=86_400, description="How long a face that left can come back under its id."
    )
    ignore_regions: tuple[IgnoredRegion, ...] = Field(
        (), description="A face whose centre is in one of these is not tracked."
    )
    zones: dict[_PlaceName, _Corners] = Field(
        {}, max_length=32, description="Polygons, as corners in fractions of the frame."
    )
    targets: dict[_PlaceName, TargetAngles] = Field({}, max_length=32)
    min_look_s: float = Field(
        1, ge=0, le=86_400, description="A visit counts in a zone's or target's totals after this."
    )
    seed: int = Field(0, ge=0, le=2**53)

    @field_validator("zones")
    @classmethod
    def _check_zones(cls, zones: dict[str, _Corners]) -> dict[str, _Corners]:
        check_zones(zones)
        return zones

    @field_validator("targets")
    @classmethod
    def _check_targets(
        cls, targets: dict[str, TargetAngles], earlier: ValidationInfo
    ) -> dict[str, TargetAngles]:
        plain = {name: Target(**dict(each)) for name, each in targets.items()}
        check_targets(plain, earlier.data.get("zones", {}))
        return targets

    def for_tracker(self, max_remembered: int = 128) -> TrackerOptions:
        chosen = self.model_dump(exclude={"delivery", "min_look_s"}, exclude_none=True)
        regions = tuple(Region(**region) for region in chosen.pop("ignore_regions"))
        return TrackerOptions(**chosen, max_remembered=max_remembered, ignore_regions=regions)


class SessionCreated(BaseModel):
    id: str
    token: str = Field(description="Opens this session only. It is not shown again.")
    stream_url: str
    options: SessionOptions
    expires_in_s: int


class SessionBrief(BaseModel):
    id: str
    options: SessionOptions
    frames: int
    connected: bool
    expires_in_s: int
    camera: str | None = Field(None, description="The camera that feeds it.")
    in_view: list[Summary] = Field([], description="Of the faces listed in the last frame.")


class SessionInfo(SessionBrief):
    faces: list[Face] = Field(description="As listed in the last frame.")
    summaries: list[Summary] = Field(description="Of every face that is listed or remembered.")


class SessionPage(BaseModel):
    sessions: list[SessionBrief]
    next_cursor: str | None


class FrameMessage(_Request):
    """A text message on the stream: a frame if it has `image`, or else a label for the next."""

    timestamp_ms: Timestamp | None = None
    tag: Tag = None
    image: str | None = Field(None, description="Base64, or a data URL.")


class Result(BaseModel):
    """The answer to a frame."""

    type: Literal["result"] = "result"
    frame: int
    timestamp_ms: float
    tag: Tag = None
    dropped: int = Field(0, description="Frames skipped since the previous answer.")
    width: int
    height: int
    faces: list[Face]
    events: list[Event | Ended]
    capped: bool = Field(False, description="A face is left out because of `max_faces`.")


class FrameError(BaseModel):
    """The answer to a frame that cannot be used, or with no `frame` to a bad text message."""

    type: Literal["error"] = "error"
    frame: int | None
    tag: Tag = None
    dropped: int = 0
    code: ErrorCode
    message: str


Answer = Annotated[Result | FrameError, Field(discriminator="type")]


class LoggedEvent(BaseModel):
    """An event in the log. A face is named by `session` and `face_id` together."""

    model_config = ConfigDict(extra="allow")

    cursor: str = Field(description="Give it as `after` to read on from here.")
    id: str = Field(description="The same every time that this event is read or delivered.")
    time: AwareDatetime
    session: str
    camera: str | None = None
    type: str = Field(
        description="`appeared`, `lost`, `returned`, `ended`, `camera_up`, `camera_down`."
    )
    face_id: int | None = None
    merged_into: int | None = None
    summary: dict[str, Any] | None = Field(
        None, description="A `Summary`, with the wall-clock `first_seen_at` and `last_seen_at`."
    )

    @field_serializer("time", when_used="json")
    def _to_the_millisecond(self, time: datetime) -> str:
        return wall_clock(time.timestamp())


def wall_clock(time: float) -> str:
    """Seconds since 1970 as, say, 2027-01-03T09:15:02.120Z."""
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


class EventPage(BaseModel):
    events: list[LoggedEvent]
    next_cursor: str


class CameraRequest(_Request):
    url: str | None = Field(
        None, max_length=MAX_URL_CHARS, description="RTSP or HTTP. Leave it out to keep it."
    )
    verify_tls: bool | None = Field(None, description="By default true, or kept with the address.")
    options: SessionOptions = SessionOptions()
    max_fps: float | None = Field(None, ge=0.2, le=1000, description="By default every frame.")


class CameraInfo(BaseModel):
    name: str
    url: str = Field(description="Its scheme and host. Any other part may hold a password.")
    verify_tls: bool
    options: SessionOptions
    max_fps: float | None
    status: CameraStatus
    since: str = Field(json_schema_extra={"format": "date-time"})
    error: str | None = Field(description="Why it is down.")
    session: str | None
    fps: float = Field(0, description="Frames tracked a second, lately.")
    width: int | None = None
    height: int | None = None
    faces: list[Face] = []


class CameraList(BaseModel):
    cameras: list[CameraInfo]


class CameraPreview(BaseModel):
    image: str = Field(description="A JPEG, as a data URL.")
    result: Result


class PlaceTotals(BaseModel):
    visits: int = Field(description="Those that stayed or looked for `min_look_s`.")
    seconds: float


class Period(BaseModel):
    start: str = Field(json_schema_extra={"format": "date-time"})
    end: str = Field(json_schema_extra={"format": "date-time"})
    observed_s: float = Field(description="The time in which a moving picture was tracked.")
    visits: int = Field(description="Those that began in this period.")
    in_view_s: float
    facing_s: float
    zones: dict[str, PlaceTotals]
    targets: dict[str, PlaceTotals]


class Totals(BaseModel):
    camera: str
    period: PeriodName
    tz: str
    periods: list[Period]


class Problem(BaseModel):
    """Why an HTTP request was refused."""

    detail: str


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class _HasErrors(Protocol):
    def errors(self) -> Sequence[Any]: ...


def explain(error: _HasErrors) -> str:
    """One short line that names the fields at fault and repeats none of their values."""
    lines = (
        f"{'.'.join(map(str, each['loc']))[:60]}: {each['msg']}" for each in error.errors()[:3]
    )
    return "; ".join(line.replace("Value error, ", "", 1).removeprefix(": ") for line in lines)
