"""A camera as it is stored: what its operator chose, and how it is doing. No I/O."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from facetrack.cameras.store import StoredCamera
from facetrack.events.log import Row
from facetrack.protocol import CameraStatus, SessionOptions, wall_clock
from facetrack.stores.envelope import read_options

_VERSION = 1


class Config(msgspec.Struct, frozen=True, kw_only=True):
    """A stored format. A removed camera keeps one, with no address, for as long as its totals."""

    version: int = _VERSION
    url: str = ""
    verify_tls: bool = True
    options: dict[str, Any] = {}
    max_fps: float | None = None
    edited_at: float = 0.0
    removed: bool = False
    has_totals: bool = True

    def __repr__(self) -> str:
        return "Config(...)"  # the address holds a password


class State(msgspec.Struct, frozen=True, kw_only=True):
    """A stored format."""

    version: int = _VERSION
    owner: str = ""  # the worker that runs it
    session: str = ""
    status: CameraStatus = "connecting"
    since: float = 0.0
    error: str | None = None
    changed_at: float = 0.0  # the time of the last `Transition`
    logged: CameraStatus = "connecting"  # what the event log last said


class Transition(NamedTuple):
    time: float
    status: CameraStatus
    error: str | None = None


@functools.lru_cache(1024)
def _read_config(text: bytes) -> tuple[Config, SessionOptions, bool]:
    try:
        config = msgspec.json.decode(text, type=Config)
    except msgspec.DecodeError:
        return Config(), SessionOptions(), False
    return config, read_options(config.options)[0], config.version == _VERSION


@dataclass(frozen=True, slots=True)
class Camera:
    name: str
    stored: StoredCamera
    config: Config
    options: SessionOptions
    is_readable: bool  # if not, it can still be listed, replaced and removed
    state: State


def read_camera(name: str, stored: StoredCamera) -> Camera:
    state = State()
    with contextlib.suppress(msgspec.DecodeError):
        state = msgspec.json.decode(stored.state, type=State)
    return Camera(name, stored, *_read_config(stored.config), state)


def _event(name: str, session: str, change: Transition) -> Row:
    event = {
        "id": f"{name}-camera_{change.status}-{round(1e6 * change.time)}",
        "time": wall_clock(change.time),
        "session": session,
        "camera": name,
        "type": f"camera_{change.status}",
        **({"error": change.error} if change.error else {}),
    }
    return Row(session, name, msgspec.json.encode(event))


def advance(name: str, state: State, changes: list[Transition]) -> tuple[State, list[Row]]:
    """The state after those changes that it has not had, and their events: up and down by turns."""
    times, events = [change.time for change in changes], []
    had = times.index(state.changed_at) + 1 if state.changed_at in times else 0
    for change in changes[had:]:
        is_news = change.status not in ("connecting", state.logged)
        if is_news:
            events.append(_event(name, state.session, change))
        state = msgspec.structs.replace(
            state,
            status=change.status,
            since=state.since if change.status == state.status else change.time,
            error=change.error,
            changed_at=change.time,
            logged=change.status if is_news else state.logged,
        )
    return state, events
