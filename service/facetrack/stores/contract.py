"""What a session store promises. Any call may raise `Unavailable`."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, Protocol

from pydantic import BaseModel

from facetrack.protocol import SessionOptions

# Face ids that a writer may hand out without the store's hearing of them.
ID_BLOCK = 1_000_000
# A writer that has been silent this long no longer keeps a posted frame out.
LEASE_S = 5.0

WriterKind = Literal["stream", "post"]


class Envelope(BaseModel):
    """The part of a session that never changes. It is a stored format."""

    version: Literal[1] = 1
    options: SessionOptions
    token_hash: str
    created_at: float


@dataclass(frozen=True, slots=True)
class Record:
    envelope: Envelope
    frames: int
    writer: WriterKind | None
    expires_in_s: int
    state: dict[str, bytes]  # empty unless asked for


@dataclass(frozen=True, slots=True)
class Claim:
    """The right to write a session, until a claim with a higher epoch."""

    epoch: int
    nonce: str
    revision: str
    frames: int
    next_id: int
    state: dict[str, bytes] | None  # None if the claimant has this revision already


@dataclass(frozen=True, slots=True)
class Write:
    claim: Claim
    kind: WriterKind
    envelope: Envelope
    frames: int
    next_id: int
    # The revision that this write changes, or None if it holds the whole state.
    base: str | None
    revision: str
    # Every name in the state, with None for an unchanged blob. None for a bare heartbeat.
    state: dict[str, bytes | None] | None
    release: bool

    @property
    def safe_next_id(self) -> int:
        return self.next_id + (0 if self.release else ID_BLOCK)


class Outcome(StrEnum):
    SAVED = "saved"
    BEHIND = "behind"  # the store lacks the base revision: write the whole state
    TAKEN = "taken"
    DELETED = "deleted"


class Store(Protocol):
    async def create(self, session_id: str, envelope: Envelope) -> bool:
        """False if there are too many sessions."""

    async def read(self, session_id: str, with_state: bool = False) -> Record | None: ...

    async def list_ids(self) -> list[str]: ...

    async def claim(
        self, session_id: str, kind: WriterKind, nonce: str, known_revision: str, force: bool
    ) -> Claim | WriterKind | None:
        """The claim; or, unless forced, the kind of the writer in the way; or None if not found."""

    async def write(self, session_id: str, write: Write) -> Outcome:
        """Atomic. It also renews the lease and the session's expiry."""

    async def delete(self, session_id: str) -> bool:
        """Erase a session, so that no write can revive it."""

    async def check(self) -> None:
        """Raise unless the store takes writes."""

    async def close(self) -> None: ...
