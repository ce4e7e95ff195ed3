"""What a store promises about cameras and their totals. Any call may raise `Unavailable`."""

from collections.abc import AsyncIterator
from typing import NamedTuple, Protocol

from facetrack.events.log import Row
from facetrack.totals.tally import TotalsRow


class StoredCamera(NamedTuple):
    stamp: int  # rises with every write
    config: bytes
    state: bytes


class Roll(NamedTuple):
    edition: int  # changes whenever a camera is written
    lease_left_s: dict[str, float]  # of each worker; negative once it has lapsed


class CameraStore(Protocol):
    @property
    def is_shared(self) -> bool:
        """Whether its workers share their sessions, and can send each other messages."""

    async def read(self, name: str | None = None) -> dict[str, StoredCamera]:
        """That camera, or all of them."""

    async def swap(
        self, name: str, replaces: int, camera: StoredCamera | None, events: list[Row]
    ) -> bool:
        """Write or erase a camera and log the events, if its stamp is `replaces`: 0 for none."""

    async def roll_call(self, worker: str, lease_s: float, live: bytes, gone: list[str]) -> Roll:
        """Renew a worker's lease, note what its cameras see, and strike off the workers `gone`."""

    async def live(self) -> dict[str, bytes]:
        """What each worker whose lease runs last noted."""

    async def totals(self, name: str, since: int, until: int) -> list[TotalsRow]:
        """The rows that start in that time. They are written by a session's `Commit`."""

    async def erase_totals(self, name: str, before: int | None = None) -> None: ...

    async def send(self, worker: str, message: bytes) -> None:
        """At most once, and without storing it."""

    def messages(self, worker: str) -> AsyncIterator[bytes]: ...
