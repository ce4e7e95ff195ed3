"""What the log has been told about a session's faces, and what it must be told next. No I/O.

A `Ledger` is stored in the same write as the events that it accounts for. Every event passes
through it, so whatever was lost or repeated on the way, a face appears once and ends once.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from facetrack.events.log import Row
from facetrack.protocol import wall_clock
from facetrack.stores.envelope import Envelope
from facetrack.totals.tally import Tally, TotalsRow, Visit
from tracker_core.results import Ended, Event, Summary

# Logged events that a worker keeps, to write again if the store loses them.
_RECENT_EVENTS = 1000
_ID_RUNS = 64
_NO_TIME = Summary(0, 0, 0, 0, 0, {})


class Change(msgspec.Struct, frozen=True):
    type: Literal["appeared", "lost", "returned", "ended"]
    face_id: int
    time: float
    absence: int = 0  # which of the face's absences a `lost` begins or a `returned` ends
    merged_into: int | None = None
    summary: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class Report:
    """What a tracker has seen since its last report. Times are wall-clock unless named."""

    time: float
    stream_time: float
    events: list[tuple[float, Event | Ended]]
    seen_at: dict[int, float]
    listed: set[int]
    summaries: list[Summary]
    observed_s: float = 0.0  # of a camera's moving picture
    observed_until: float = 0.0


class Account(msgspec.Struct):
    first_seen_at: float
    last_seen_at: float
    listed: bool = True
    absences: int = 0
    summary: Any = None

    def visit(self) -> Visit:
        if isinstance(self.summary, dict):  # as it was stored
            self.summary = msgspec.convert(self.summary, Summary)
        return Visit(self.first_seen_at, self.summary or _NO_TIME)

    def full_summary(self) -> dict[str, Any]:
        first, last = wall_clock(self.first_seen_at), wall_clock(self.last_seen_at)
        summary: dict[str, Any] = msgspec.to_builtins(self.summary or {})
        return summary | {"first_seen_at": first, "last_seen_at": last}


class Ledger(msgspec.Struct):
    """A stored format. It holds no likeness, and stays until its faces have ended."""

    version: int = 1
    camera: str | None = None
    faces: dict[int, Account] = {}  # appeared, and not yet ended
    id_runs: list[list[int]] = []  # every id that has appeared, as [first, last]
    untold: list[Any] = []  # events that no answer has carried to a client
    tally: Tally | msgspec.UnsetType = msgspec.UNSET  # a camera's

    def _has_appeared(self, face_id: int) -> bool:
        return any(first <= face_id <= last for first, last in self.id_runs)

    def _note_id(self, face_id: int) -> None:
        runs = self.id_runs
        if runs and runs[-1][1] == face_id - 1:
            runs[-1][1] = face_id
            return
        runs.append([face_id, face_id])
        runs.sort()
        if len(runs) > _ID_RUNS:
            runs[:2] = [[runs[0][0], runs[1][1]]]

    def admit(self, change: Change) -> list[Change]:
        """Enter a change. Returns it, after its `appeared` if that is missing, unless it is old."""
        admitted, face_id = [], change.face_id
        if not self._has_appeared(face_id):
            self._note_id(face_id)
            self.faces[face_id] = Account(change.time, change.time)
            admitted.append(Change("appeared", face_id, change.time))
        if (face := self.faces.get(face_id)) is None or change.type == "appeared":
            return admitted
        listed = change.type == "returned"
        if change.type == "ended":
            del self.faces[face_id]
        elif listed != face.listed and change.absence >= face.absences + face.listed:
            face.listed, face.absences = listed, change.absence
        else:
            return admitted
        return [*admitted, change]

    def agree_with(self, faces: dict[int, Account], time: float) -> list[Change]:
        """The changes after which just these faces are open, except any that has ended."""
        changes = []
        for face_id, face in list(self.faces.items()):
            if face_id not in faces:
                changes += self.admit(Change("ended", face_id, time, summary=face.full_summary()))
        for face_id, wanted in faces.items():
            if face_id not in self.faces:
                changes += self.admit(Change("appeared", face_id, wanted.first_seen_at))
            if mine := self.faces.get(face_id):
                absences = max(wanted.absences, mine.absences + (mine.listed > wanted.listed))
                if wanted.listed != mine.listed:
                    kind: Literal["lost", "returned"] = "returned" if wanted.listed else "lost"
                    changes.append(Change(kind, face_id, time, absences))
                self.faces[face_id] = msgspec.structs.replace(wanted, absences=absences)
        return changes


def _read_ledger(stored: bytes) -> Ledger:
    try:
        return msgspec.json.decode(stored, type=Ledger)
    except msgspec.DecodeError:  # as for a session that has had no face, or one from 0.1.0
        return Ledger()


def _rows(session_id: str, camera: str | None, changes: Iterable[Change]) -> list[Row]:
    def body(change: Change) -> bytes:
        # Made of the event's own facts, so that one logged again after a loss has the same id.
        name = f"{session_id}-{change.face_id}-{change.type}"
        event = {
            "id": f"{name}-{change.absence}" if change.absence else name,
            "time": wall_clock(change.time),
            "session": session_id,
            "camera": camera,
            "type": change.type,
            "face_id": change.face_id,
            "merged_into": change.merged_into,
            "summary": change.summary,
        }
        return msgspec.json.encode(event)

    return [Row(session_id, camera, body(change)) for change in changes]


def last_rows(session_id: str, stored: bytes, time: float) -> list[Row]:
    """The `ended` of every face in a stored ledger."""
    ledger = _read_ledger(stored)
    return _rows(session_id, ledger.camera, ledger.agree_with({}, time))


def listed_summaries(stored: bytes) -> list[Summary]:
    faces = sorted(_read_ledger(stored).faces.items())
    return [face.visit().summary for _, face in faces if face.listed and face.summary]


class Journal:
    """A ledger that runs ahead of the stored one by the changes in `unlogged`."""

    def __init__(
        self,
        session_id: str,
        stored: bytes,
        envelope: Envelope | None = None,
        earlier: "Journal | None" = None,
    ) -> None:
        self._session_id, self._ledger = session_id, _read_ledger(stored)
        self._min_look_s = envelope.options.min_look_s if envelope else 0.0
        if envelope and envelope.camera:
            self._ledger.camera, self._ledger.tally = envelope.camera, self._ledger.tally or Tally()
        self._totalled: dict[int, TotalsRow] = {}
        self._recent: deque[Change] = deque(earlier._recent if earlier else (), _RECENT_EVENTS)
        self.unlogged: list[Change] = []
        self.untold, self._ledger.untold = self._ledger.untold, []

    def record(self, report: Report) -> None:
        """A camera's totals gain just what its faces' accounts do."""
        if not (tally := self._ledger.tally):
            self._record(report)
            return
        old = {face_id: face.visit() for face_id, face in self._ledger.faces.items()}
        faces = self._record(report) | self._ledger.faces
        new = {face_id: face.visit() for face_id, face in faces.items() if face}
        changed = [each for each in faces if old.get(each) != new.get(each)]
        tally.revise(
            (old[each] for each in changed if each in old),
            (new[each] for each in changed if each in new),
            report.observed_s,
            report.observed_until,
            self._min_look_s,
        )

    def _record(self, report: Report) -> dict[int, Account | None]:
        """Returns the last account of each face that the tracker ended; None for a merged one."""
        ledger, ended = self._ledger, dict[int, Account | None]()
        for time, event in report.events:
            face = ledger.faces.get(event.face_id) or Account(time, time)
            if isinstance(event, Event):
                absence = face.absences + (event.type == "lost")
                change = Change(event.type, event.face_id, time, absence)
            else:
                face.last_seen_at = report.seen_at.get(event.face_id, face.last_seen_at)
                face.summary = event.summary or face.summary
                summary = None if event.merged_into else face.full_summary()
                change = Change("ended", event.face_id, time, 0, event.merged_into, summary)
            self.unlogged += (admitted := ledger.admit(change))
            if admitted and change.type == "ended":
                ended[event.face_id] = None if change.merged_into else face
        faces, start = {}, report.time - report.stream_time
        for each in report.summaries:
            face = ledger.faces.get(each.face_id) or Account(
                start + each.first_seen_ms / 1000, start + each.last_seen_ms / 1000
            )
            last_seen_at = report.seen_at.get(each.face_id, face.last_seen_at)
            listed = each.face_id in report.listed
            faces[each.face_id] = Account(face.first_seen_at, last_seen_at, listed, summary=each)
        self.unlogged += ledger.agree_with(faces, report.time)
        return ended

    def pending(self) -> tuple[bytes, list[Row]]:
        """The ledger to store, and the events to log with it."""
        ledger = msgspec.json.encode(msgspec.structs.replace(self._ledger, untold=self.untold))
        return ledger, _rows(self._session_id, self._ledger.camera, self.unlogged)

    def mark_logged(self, count: int) -> None:
        self._recent += self.unlogged[:count]
        del self.unlogged[:count]

    def pending_totals(self) -> list[TotalsRow]:
        rows = self._ledger.tally.rows() if self._ledger.tally else []
        return [row for row in rows if row != self._totalled.get(row.start)]

    def mark_totalled(self, rows: list[TotalsRow]) -> None:
        if rows and (tally := self._ledger.tally):
            stored = self._totalled | {row.start: row for row in rows}
            began = (face.first_seen_at for face in self._ledger.faces.values())
            tally.close(stored.values(), began)
            self._totalled = {start: stored[start] for start in stored.keys() & tally.quarters}

    def rebase(self, stored: bytes, time: float) -> None:
        """The store has another ledger than was thought: work out again what its log lacks."""
        ledger, known = _read_ledger(stored), [*self._recent, *self.unlogged]
        ledger.camera, ledger.tally, self._totalled = self._ledger.camera, self._ledger.tally, {}
        self._recent.clear()
        self.unlogged = []
        for change in known:
            if admitted := ledger.admit(change):
                self.unlogged += admitted
            else:
                self._recent.append(change)
        self.unlogged += ledger.agree_with(self._ledger.faces, time)
        # A writer on another branch has ended these, and this one will hear no more of them.
        self._recent += self._ledger.agree_with(ledger.faces, time)
        self._ledger = ledger
