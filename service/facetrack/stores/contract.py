"""What a session store promises. Any call may raise `Unavailable`.

A store decides nothing: it swaps a session's record if that is still as its writer last saw it.
Who may write is the business of `sessions.ownership`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import msgspec

from facetrack.cameras.store import CameraStore
from facetrack.events.log import EventLog, Row
from facetrack.stores.envelope import Envelope
from facetrack.totals.tally import TotalsRow

# A store remembers for this long that a session was deleted.
TOMBSTONE_S = 86_400

WriterKind = Literal["stream", "post"]


class Head(msgspec.Struct, frozen=True, kw_only=True):
    """A session's counters and its latest claim: a stored format. Times are the store's."""

    stamp: str  # changes with every write
    revision: str = "new"  # changes with the tracker's state
    frames: int = 0
    next_id: int = 1  # no face has been given this id, or a higher one
    holder: WriterKind | Literal[""] = ""  # empty once the claim is released
    epoch: int = 0  # when the claim was made, in microseconds
    stream_epoch: int = 0  # that of the newest stream, whether or not it is still open
    lease_until: float = 0.0
    run_id: str = ""  # of the store that took this write
    claimed_in: str = ""  # the run id when the claim was made


@dataclass(frozen=True, slots=True)
class Record:
    envelope: Envelope
    head: Head
    expires_in_s: int
    state: dict[str, bytes]  # empty unless asked for


@dataclass(frozen=True, slots=True)
class Reading:
    record: Record | None
    ledger: bytes  # it outlasts a record that expires
    deleted: bool

    @property
    def stamp(self) -> str:
        return self.record.head.stamp if self.record else ""


@dataclass(frozen=True, slots=True)
class Commit:
    replaces: str  # the stamp that must be stored; empty for no record
    envelope: Envelope
    head: Head
    # Every name in the state, with None for an unchanged blob. None if nothing has changed.
    state: dict[str, bytes | None] | None
    ledger: bytes
    events: list[Row]
    is_last_chance: bool = False  # a full store takes it, since its writer may soon be gone
    totals: Sequence[TotalsRow] = ()  # of the envelope's camera


@dataclass(frozen=True, slots=True)
class Pulse:
    writable: bool
    log_end: int
    deleted: list[str]
    expired: list[str]  # and not yet erased


class Store(Protocol):
    @property
    def log(self) -> EventLog: ...

    @property
    def cameras(self) -> CameraStore: ...

    @property
    def run_id(self) -> str:
        """As of the last reply. It changes whenever the store may have gone back in time."""

    @property
    def born(self) -> int:
        """As of the last reply. It changes when the store has been emptied."""

    def now(self) -> float:
        """The store's own time."""

    async def create(self, session_id: str, envelope: Envelope, head: Head) -> bool:
        """False if there are too many sessions."""

    async def read(self, session_id: str, with_state: bool = False) -> Reading: ...

    async def list_ids(self) -> list[str]: ...

    async def commit(self, session_id: str, commit: Commit) -> bool:
        """Write all of it and renew the session's expiry, or write nothing.

        False if the stamp or the run id is another by now, or the session is deleted. A commit
        that raises may have been made, but is not made later.
        """

    async def erase(self, session_id: str, replaces: str, events: list[Row]) -> bool:
        """As `commit`, but it leaves only a tombstone, and works when the store is full."""

    async def pulse(self, deleted_since: float) -> Pulse: ...

    async def tidy(self) -> None:
        """Trim the log, and clear from the disk what has been erased."""

    async def close(self) -> None: ...
