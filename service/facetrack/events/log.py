"""What the event log promises its readers. Any call may raise `Unavailable`.

Events enter it only through a session store, together with the state that caused them.
"""

from typing import NamedTuple, Protocol

from facetrack.protocol import LoggedEvent


class Row(NamedTuple):
    """An event on its way into the log."""

    session: str
    camera: str | None
    body: bytes  # a `LoggedEvent` in JSON, less its cursor. It is a stored format.


class Page(NamedTuple):
    events: list[LoggedEvent]
    position: int  # every wanted event up to here has been read


def position_at(time: float) -> int:
    """Positions follow the clock, so none is used again after a store has lost data."""
    return int(time * 1e6)


def read_row(position: int, body: bytes) -> LoggedEvent:
    return LoggedEvent.model_validate_json(b'{"cursor":"%d",%s' % (position, body[1:]))


class EventLog(Protocol):
    async def read(
        self, after: int | None, limit: int, session: str | None = None, camera: str | None = None
    ) -> Page:
        """Oldest first. Raises `Trimmed` if an event after that position is no longer kept."""

    async def read_back(
        self, before: int | None, limit: int, session: str | None = None, camera: str | None = None
    ) -> list[LoggedEvent]:
        """Newest first."""

    async def lead(self, name: str, owner: str, position: int, lease_s: float) -> int | None:
        """Take or renew the sole right to deliver to `name`, and note how far that has come.

        Returns the furthest position noted, or None if another owner's lease still runs.
        """
