"""Who may write a session. It does no I/O and reads no clock, so any schedule can be played on it.

A claim is one write of the session's head, and lasts for a `Tenure`:

    stream:  STREAMING --+
                         +--> CLOSING <--> KEPT        any phase --> ENDED
    post:    POSTING ----+

The store may go away, or come back with an old copy or none. The worker with the latest tenure
then puts the session back, and the others wait until it has had time to.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto

from facetrack.stores.contract import TOMBSTONE_S, Head, Reading, WriterKind

HEARTBEAT_S = 1.0
# A holder that has been silent this long, while the store was there, is taken for dead.
LEASE_S = 5.0
# After the store's return, holders have this long to put their sessions back.
SETTLING_S = 3.0
# A new stream gives the last one this long to release the session.
HANDOVER_S = 0.5
# Face ids that a stream may hand out without the store's hearing of them.
ID_BLOCK = 10_000

# A stream that is just closing need not turn a posted frame away.
_CLOSING_S = 0.1
# A longer time with no word from the store counts as an outage, since streams go on without it.
_SILENCE_S = 1.0


@dataclass(frozen=True, slots=True)
class Moment:
    now: float  # by the store's clock
    run_id: str
    settled: bool  # the store has been taking writes for `SETTLING_S`


@dataclass(slots=True)
class Contact:
    """One worker's knowledge of the store's health. An outage for the holder was one for it too."""

    _life: object = None
    _since: float = math.inf
    _heard_at: float = -math.inf

    def hear(self, life: object, writable: bool, time: float) -> bool:
        """Note a reply from the store in one `life`. Returns whether the store has come back."""
        unbroken = self._is_unbroken(life, time)
        self._life, self._heard_at = life, time if writable else -math.inf
        if not unbroken:
            self._since = time
        return writable and not unbroken

    def _is_unbroken(self, life: object, time: float) -> bool:
        return life == self._life and time - self._heard_at <= _SILENCE_S

    def is_settled(self, life: object, time: float) -> bool:
        return self._is_unbroken(life, time) and time - self._since >= SETTLING_S


class Standing(Enum):
    FOUND = auto()
    GONE = auto()
    IN_DOUBT = auto()  # a holder may be about to put back something newer


def standing(reading: Reading, moment: Moment) -> Standing:
    if reading.deleted:
        return Standing.GONE
    if reading.record is None:
        return Standing.GONE if moment.settled else Standing.IN_DOUBT
    head = reading.record.head
    # Several workers may each put back a released copy, the oldest first.
    is_newest = moment.run_id == (head.run_id if head.holder == "stream" else head.claimed_in)
    return Standing.FOUND if is_newest or moment.settled else Standing.IN_DOUBT


def written_at(head: Head) -> float:
    return head.lease_until - LEASE_S


def is_connected(head: Head, moment: Moment) -> bool:
    return head.holder == "stream" and (moment.now < head.lease_until or not moment.settled)


def is_up_to_date(head: Head, asked_at: float, moment: Moment) -> bool:
    """Whether all that was answered before `asked_at` is stored, or else never will be."""
    overdue = moment.settled and moment.now > written_at(head) + HEARTBEAT_S + HANDOVER_S
    return head.holder != "stream" or written_at(head) >= asked_at or overdue


class Admission(Enum):
    CLAIM = auto()
    WAIT = auto()
    REFUSE = auto()


def admission(kind: WriterKind, head: Head, asked_at: float, moment: Moment) -> Admission:
    if not head.holder or (moment.settled and moment.now >= head.lease_until):
        return Admission.CLAIM
    if head.holder == "post":
        return Admission.WAIT
    if kind == "post":
        is_open = moment.now < head.lease_until and moment.now - asked_at > _CLOSING_S
        return Admission.REFUSE if is_open else Admission.WAIT
    waited = moment.now - max(asked_at, head.epoch / 1e6) >= HANDOVER_S
    return Admission.CLAIM if waited and is_up_to_date(head, asked_at, moment) else Admission.WAIT


def unused_id(head: Head, moment: Moment) -> int:
    """The first id that is sure to be free, even if later writes than this head were lost.

    Claims use up at most one block in `HANDOVER_S`, so the clock bounds what is not remembered.
    """
    if head.run_id == moment.run_id:
        return head.next_id
    lost_claims = max(moment.now - written_at(head), 0) / HANDOVER_S
    return head.next_id + ID_BLOCK * (int(lost_claims) + 1)


def _epoch_after(head: Head, moment: Moment) -> int:
    """Epochs follow the clock, since a counter would go back with the store."""
    return max(int(moment.now * 1e6), head.epoch + 1)


class Phase(Enum):
    STREAMING = auto()
    POSTING = auto()
    CLOSING = auto()  # the release is still to be written
    KEPT = auto()  # released, and kept for a while in case the store loses it
    ENDED = auto()


class Verdict(Enum):
    OVERWRITE = auto()  # the store is behind, or made a write that it did not confirm
    RECLAIM = auto()  # frames were posted while this stream was cut off from the store
    SUPERSEDED = auto()
    DELETED = auto()


class Tenure:
    def __init__(self, kind: WriterKind, head: Head, moment: Moment) -> None:
        self.phase = Phase.STREAMING if kind == "stream" else Phase.POSTING
        self.stamp = head.stamp  # what the next write replaces
        self.first_id = self._id_floor = unused_id(head, moment)
        self._epoch = _epoch_after(head, moment)
        self._stream_epoch = self._epoch if kind == "stream" else head.stream_epoch
        self._claimed = moment
        self._written: Head | None = None

    @property
    def written_at(self) -> float:
        return written_at(self._written) if self._written else self._claimed.now

    @property
    def must_write(self) -> bool:
        return self.phase in (Phase.STREAMING, Phase.CLOSING)

    def head(self, stamp: str, revision: str, frames: int, next_id: int, moment: Moment) -> Head:
        """The head to write. Only a stream answers before it has written, so only it reserves."""
        streaming = self.phase is Phase.STREAMING
        if self._written and self._written.run_id != moment.run_id:
            self._id_floor = max(self._id_floor, unused_id(self._written, moment))
        return Head(
            stamp=stamp,
            revision=revision,
            frames=frames,
            next_id=max(max(next_id, self.first_id) + ID_BLOCK * streaming, self._id_floor),
            holder="stream" if streaming else "post" if self.phase is Phase.POSTING else "",
            epoch=self._epoch,
            stream_epoch=self._stream_epoch,
            lease_until=moment.now + LEASE_S,
            # A claim holds only in the run whose record it was based on.
            run_id=moment.run_id if self._written else self._claimed.run_id,
            claimed_in=self._claimed.run_id,
        )

    def wrote(self, head: Head) -> None:
        self.stamp, self._written = head.stamp, head
        if self.phase is Phase.CLOSING and not head.holder:
            self.phase = Phase.KEPT

    def contest(self, reading: Reading, moment: Moment) -> Verdict:
        """A write was refused, and this is what the store holds."""
        head = reading.record.head if reading.record else None
        if reading.deleted or (head is None and moment.now - self.written_at > TOMBSTONE_S):
            verdict = Verdict.DELETED
        elif head is None or head.epoch == self._epoch:
            verdict = Verdict.OVERWRITE
        elif self._written and head.epoch <= self._written.epoch:
            verdict, self._id_floor = Verdict.OVERWRITE, max(self._id_floor, head.next_id)
        elif self.phase is Phase.STREAMING and head.stream_epoch <= self._stream_epoch:
            verdict = Verdict.RECLAIM
            self.first_id = self._id_floor = max(self._id_floor, unused_id(head, moment))
            self._epoch = _epoch_after(head, moment)
        else:
            verdict = Verdict.SUPERSEDED
        self.stamp = reading.stamp
        if verdict in (Verdict.DELETED, Verdict.SUPERSEDED):
            self.end()
        return verdict

    def close(self) -> None:
        if self.phase in (Phase.STREAMING, Phase.POSTING):
            self.phase = Phase.CLOSING

    def store_returned(self) -> None:
        if self.phase is Phase.KEPT:
            self.phase = Phase.CLOSING

    def end(self) -> None:
        self.phase = Phase.ENDED
