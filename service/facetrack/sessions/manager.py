"""Which sessions this worker holds, and how it gets hold of one."""

import asyncio
import contextlib
import logging
import secrets
import weakref
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from facetrack import metrics
from facetrack.errors import NotFound, TakenOver, TooMany, Unavailable
from facetrack.events.journal import Journal
from facetrack.frames import IncomingFrame
from facetrack.logs import log
from facetrack.protocol import FrameError, Result
from facetrack.sessions import ownership
from facetrack.sessions.holder import Holder, Seat
from facetrack.sessions.ownership import HEARTBEAT_S, LEASE_S, Admission, Phase, Tenure
from facetrack.sessions.pool import Pool
from facetrack.sessions.session import Checkpoint, Session, Workshop
from facetrack.sessions.watch import POLL_S, Found, Watch
from facetrack.settings import Settings
from facetrack.stores.contract import Head, Store, WriterKind
from facetrack.stores.envelope import Envelope
from tracker_core.tracker import Tracker

_Value = TypeVar("_Value")

# A released session stays in memory this long: for the next frame, and in case the store loses it.
_KEEP_S = 10.0
_PATIENCE_S = 2 * LEASE_S
_SHUTDOWN_S = 8.0
_COPIES_AT_ONCE = 4


class Sessions:
    def __init__(
        self,
        store: Store,
        pool: Pool,
        new_tracker: Callable[[Envelope], Tracker],
        settings: Settings,
    ) -> None:
        self.watch = Watch(store, self._put_back, self._forget)
        self._store, self._settings = store, settings
        self._workshop = Workshop(settings, pool, new_tracker, self._make_room)
        self._holders: dict[str, Holder] = {}
        self._in_memory: weakref.WeakSet[Session] = weakref.WeakSet()
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._copying = asyncio.Semaphore(_COPIES_AT_ONCE)

    def _turn(self, session_id: str) -> asyncio.Lock:
        return self._turns.setdefault(session_id, asyncio.Lock())

    def _holder(self, session_id: str, *phases: Phase) -> Holder | None:
        holder = self._holders.get(session_id)
        return holder if holder and holder.tenure.phase in phases else None

    def _put_back(self) -> None:
        for holder in self._holders.values():
            holder.tenure.store_returned()
            holder.keep_saving(at_once=True)

    def _forget(self, session_id: str) -> None:
        if holder := self._holders.pop(session_id, None):
            holder.end(NotFound())

    def _make_room(self, session: Session, pixels: int) -> None:
        """A session may take half of what is free, so large frames leave room for smaller ones."""
        limit = self._settings.max_tracked_pixels
        used = sum(each.pixels for each in self._in_memory if each is not session)
        for holder in self._holders.values():
            if 2 * pixels > limit - used and holder.tenure.phase is Phase.KEPT and holder.session:
                used, holder.session = used - holder.session.pixels, None
        if used and 2 * pixels > limit - used:
            raise Unavailable(
                f"no room for a frame of {pixels:,} pixels: others hold {used:,} of {limit:,}"
            )
        self._in_memory.add(session)

    def refuse_if_overloaded(self) -> None:
        wait_ms, limit = 1000 * self._workshop.pool.longest_wait_s(), self._settings.max_queue_ms
        if wait_ms > limit:
            raise Unavailable(f"overloaded: frames wait {wait_ms:.0f} ms; the limit is {limit:g}")

    async def create(self, session_id: str, envelope: Envelope) -> None:
        head = Head(stamp=secrets.token_hex(8), lease_until=self._store.now() + LEASE_S)
        if not await self._store.create(session_id, envelope, head):
            limit = self._settings.max_sessions
            raise TooMany(f"there are {limit} sessions already, the limit")

    async def _load(self, session_id: str, found: Found, tenure: Tenure) -> tuple[Holder, Session]:
        record, head = found.record, found.record.head
        session = Session(session_id, record.envelope, self._workshop)
        stored = Checkpoint(head.revision, head.frames, tenure.first_id, record.state)
        report, problems = await session.restore(stored, ownership.written_at(head))
        for problem in problems:
            metrics.UNREADABLE.inc()
            log("stored state dropped", logging.WARNING, session=session_id, reason=problem)
        journal = Journal(session_id, found.ledger, record.envelope)
        journal.record(report)
        return Holder(session, tenure, stored, journal, self.watch), session

    def _resume(
        self, session_id: str, found: Found, tenure: Tenure
    ) -> tuple[Holder, Session] | None:
        """Go on with the tracker in memory, if it is just what the store holds."""
        if not (kept := self._holder(session_id, Phase.KEPT)) or not (session := kept.session):
            return None
        stored = kept.checkpoint
        if (stored.revision, stored.next_id) != (found.record.head.revision, tenure.first_id):
            return None
        kept.session = None
        journal = Journal(session_id, found.ledger, session.envelope, kept.journal)
        return Holder(session, tenure, stored, journal, self.watch), session

    async def _prepare(
        self, session_id: str, kind: WriterKind, asked_at: float, found: Found | None = None
    ) -> tuple[Holder, Session]:
        """Wait until a claim is allowed. It is made by the holder's first commit."""
        with_state = False
        while self._store.now() - asked_at < _PATIENCE_S:
            found = found or await self.watch.find(session_id, with_state)
            verdict = ownership.admission(kind, found.record.head, asked_at, found.moment)
            if verdict is Admission.REFUSE:
                raise TakenOver("a stream is open on this session; close it before posting frames")
            if verdict is Admission.CLAIM:
                tenure = Tenure(kind, found.record.head, found.moment)
                if with_state:
                    return await self._load(session_id, found, tenure)
                if resumed := self._resume(session_id, found, tenure):
                    return resumed
            else:
                await asyncio.sleep(POLL_S)
            found, with_state = None, verdict is Admission.CLAIM
        raise Unavailable("too many clients want this session at once")

    def _install(self, holder: Holder) -> None:
        if older := self._holders.pop(holder.id, None):
            older.end(TakenOver())
        self._holders[holder.id] = holder

    async def _take_seat(self, session_id: str) -> Seat:
        asked_at = self._store.now()
        if holder := self._holder(session_id, Phase.STREAMING, Phase.CLOSING):
            # If the store refuses this, the stream that works is left alone.
            await holder.save()
            if holder.tenure.phase is Phase.STREAMING and holder.session:
                return Seat(holder, holder.session)
            await holder.save()  # it may have closed meanwhile, with events that it could not send
        while True:
            holder, session = await self._prepare(session_id, "stream", asked_at)
            if await holder.commit():
                self._install(holder)
                return Seat(holder, session)

    @contextlib.asynccontextmanager
    async def stream(self, session_id: str) -> AsyncIterator[Seat]:
        async with self._turn(session_id):
            seat = await self._take_seat(session_id)
        try:
            yield seat
        finally:
            await seat.leave()

    async def post(
        self, session_id: str, frame: IncomingFrame, found: Found | None = None
    ) -> Result | FrameError:
        """Track, save, and only then answer. `found` spares a read if it is still current."""
        async with self._turn(session_id):
            asked_at, answer, has_lost = self._store.now(), None, False
            if unsaved := self._holder(session_id, Phase.STREAMING, Phase.CLOSING):
                await unsaved.save()
            kept = self._holder(session_id, Phase.KEPT)
            if not (found and kept and kept.tenure.stamp == found.record.head.stamp):
                found = None
            while answer is None:
                holder, session = await self._prepare(session_id, "post", asked_at, found)
                if frame.timestamp_ms is None:
                    frame.timestamp_ms = session.arrival_ms()
                # The save is the claim. After a lost race it claims first, so as to win the next.
                if not has_lost or await holder.commit():
                    answer = await holder.post(session, frame)
                found, has_lost = None, True
            self._install(holder)
            if holder.tenure.must_write:
                await holder.save_soon()
        return answer

    async def inspect(
        self, session_id: str, job: Callable[[Tracker], _Value]
    ) -> tuple[int, _Value]:
        """The frame count and the job's result: from memory if it is newest, else the store."""
        holder = self._holder(session_id, Phase.STREAMING, Phase.CLOSING)
        if holder and (session := holder.session):
            value = await session.use(job)
            return session.frames, value
        async with self._copying:
            record = (await self.watch.find(session_id, with_state=True)).record
            session = Session(session_id, record.envelope, self._workshop)
            await session.restore(Checkpoint("", 0, 1, record.state), 0)
            return record.head.frames, await session.use(job)

    async def delete(self, session_id: str) -> None:
        """An open stream saves first, so that the summaries are whole."""
        asked_at = self._store.now()
        if holder := self._holder(session_id, Phase.STREAMING, Phase.CLOSING):
            await holder.save_soon()
        while self._store.now() - asked_at < 2 * HEARTBEAT_S:
            found = await self.watch.find(session_id)
            if found.record.head.frames and not found.ledger:  # release 0.1.0 logged no face
                with contextlib.suppress(Unavailable):
                    async with self.stream(session_id):
                        pass
            if ownership.is_up_to_date(found.record.head, asked_at, found.moment):
                break
            await asyncio.sleep(POLL_S)
        await self.watch.erase(session_id)

    async def _keep_house(self) -> None:
        keep_s = min(_KEEP_S, self._settings.session_ttl_s)
        while True:
            moment = self.watch.moment()
            for holder in list(self._holders.values()):
                is_old = moment.settled and moment.now > holder.tenure.written_at + keep_s
                if holder.tenure.phase is Phase.ENDED or (
                    holder.tenure.phase is Phase.KEPT and is_old
                ):
                    del self._holders[holder.id]
            writing = [each for each in self._holders.values() if each.tenure.must_write]
            streams = [each.session for each in writing if each.seats and each.session]
            metrics.STREAMS.set(len(streams))
            metrics.FACES.set(sum(session.face_count for session in streams))
            lags = (moment.now - each.tenure.written_at for each in writing)
            metrics.STORE_LAG.set(max(lags, default=0))
            await asyncio.sleep(HEARTBEAT_S)

    async def run(self) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for job in (self.watch.keep_watch, self.watch.keep_tidy, self._keep_house):
                tasks.create_task(job())

    async def finish_saving(self) -> None:
        """Wait for the closed streams' last saves, in case the store is only restarting."""
        for _ in range(round(_SHUTDOWN_S / POLL_S)):
            if not (unsaved := [each for each in self._holders.values() if each.tenure.must_write]):
                return
            await asyncio.sleep(POLL_S)
        for holder in unsaved:
            log(
                "stopped unsaved",
                logging.ERROR,
                session=holder.id,
                events=len(holder.journal.unlogged),
            )
            holder.end(Unavailable())
