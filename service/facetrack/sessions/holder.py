"""One tenure carried out: the writes that `ownership` calls for, and the answers behind them."""

import asyncio
import contextlib
import logging
import secrets

from pydantic import TypeAdapter

from facetrack import metrics
from facetrack.errors import NotFound, Refusal, TakenOver, Unavailable
from facetrack.events.journal import Journal
from facetrack.frames import IncomingFrame
from facetrack.logs import log, log_exception
from facetrack.protocol import FrameError, Result
from facetrack.sessions.ownership import HEARTBEAT_S, ID_BLOCK, Phase, Tenure, Verdict
from facetrack.sessions.session import Checkpoint, Session
from facetrack.sessions.watch import Watch
from facetrack.stores.contract import Commit
from tracker_core.results import Ended, Event

# The longest that an answer, or a closing stream, waits for its save.
_PATIENCE_S = 1.0
# Each new face is an event, so this keeps a stream within the ids that it has reserved.
_MAX_UNLOGGED = ID_BLOCK // 2
_EVENTS: TypeAdapter[list[Event | Ended]] = TypeAdapter(list[Event | Ended])


class Holder:
    def __init__(
        self, session: Session, tenure: Tenure, stored: Checkpoint, journal: Journal, watch: Watch
    ) -> None:
        self.tenure, self.journal, self.checkpoint = tenure, journal, stored
        self.id, self._envelope, self._watch = session.id, session.envelope, watch
        # Once released it may give this to the next tenure, and can still write its checkpoint.
        self.session: Session | None = session
        self.seats: list[Seat] = []
        self._stored: Checkpoint | None = stored  # None while the store's is not known
        self._saving, self._wake = asyncio.Lock(), asyncio.Event()
        self._keeper: asyncio.Task[None] | None = None
        self._is_behind = False  # the store fails or is slow, so no answer waits for it

    async def commit(self, is_last_chance: bool = False) -> bool:
        """Try once to write what there is."""
        moment, phase = self._watch.moment(), None
        while self.session and phase is not self.tenure.phase:
            phase = self.tenure.phase
            # A long frame must not let a stream's lease lapse, so it then writes what it had.
            patience_s = HEARTBEAT_S if phase is Phase.STREAMING else None
            if taken := await self.session.checkpoint(phase is not Phase.STREAMING, patience_s):
                self.checkpoint = taken[0]
                self.journal.record(taken[1])
        if self.tenure.phase is Phase.ENDED:
            return False
        latest, state = self.checkpoint, None
        if latest is not self._stored:
            known = self._stored.state if self._stored else {}
            state = {
                name: None if blob == known.get(name) else blob
                for name, blob in latest.state.items()
            }
        stamp, (ledger, events) = secrets.token_hex(8), self.journal.pending()
        totals = self.journal.pending_totals()
        head = self.tenure.head(stamp, latest.revision, latest.frames, latest.next_id, moment)
        commit = Commit(
            self.tenure.stamp, self._envelope, head, state, ledger, events, is_last_chance, totals
        )
        if not await self._watch.store.commit(self.id, commit):
            return False
        self.tenure.wrote(head)
        self._stored = latest
        self.journal.mark_totalled(totals)
        if events:
            self.journal.mark_logged(len(events))
            self._watch.feed.wake()
        return True

    async def _contest(self) -> None:
        reading = await self._watch.read(self.id)
        moment = self._watch.moment()
        verdict = self.tenure.contest(reading, moment)
        if verdict in (Verdict.DELETED, Verdict.SUPERSEDED):
            return self.end(NotFound() if verdict is Verdict.DELETED else TakenOver())
        self._stored = None
        self.journal.rebase(reading.ledger, moment.now)
        if verdict is Verdict.RECLAIM and self.session and reading.record:
            await self.session.skip_to(reading.record.head.frames, self.tenure.first_id)

    async def save(self) -> None:
        """Returns once all that was tracked is stored, or the tenure is over."""
        async with self._saving:
            while self.tenure.must_write:
                if await self.commit(is_last_chance=self.tenure.phase is Phase.CLOSING):
                    return
                await self._contest()

    async def _try_to_save(self) -> None:
        try:
            await self.save()
            self._is_behind = False
        except Unavailable as error:
            metrics.STORE_ERRORS.inc()
            if not self._is_behind:
                log("save failed", logging.WARNING, session=self.id, reason=str(error))
            self._is_behind = True
            if len(self.journal.unlogged) > _MAX_UNLOGGED:
                self.unseat(Unavailable(f"too many events wait for the store: {error}"))
        except Exception:
            log_exception("save failed", session=self.id)
            self.end(Unavailable("the session could not be saved"))

    async def _keep_saving(self) -> None:
        loop = asyncio.get_running_loop()
        due = loop.time() + HEARTBEAT_S
        while self.tenure.must_write:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout_at(due):
                    await self._wake.wait()
            self._wake.clear()
            due = loop.time() + HEARTBEAT_S
            await self._try_to_save()

    def keep_saving(self, at_once: bool = False) -> None:
        if at_once:
            self._wake.set()
        if self.tenure.must_write and (not self._keeper or self._keeper.done()):
            self._keeper = asyncio.create_task(self._keep_saving())

    async def save_soon(self) -> None:
        """Wait a little for a save. An open stream does not wait for a store that is failing."""
        if not self._is_behind or self.tenure.phase is Phase.CLOSING:
            saving = asyncio.create_task(self._try_to_save())
            if (await asyncio.wait([saving], timeout=_PATIENCE_S))[1]:
                self._is_behind = True
        self.keep_saving(at_once=self._is_behind)

    def add_untold(self, result: Result) -> None:
        """Events that were logged, but whose answer reached no client, go with the next one."""
        if self.journal.untold:
            result.events[:0], self.journal.untold = (
                _EVENTS.validate_python(self.journal.untold),
                [],
            )

    def keep_untold(self, result: Result) -> None:
        self.journal.untold += _EVENTS.dump_python(result.events)

    async def post(self, session: Session, frame: IncomingFrame) -> Result | FrameError | None:
        """Track and save a frame. None, with nothing changed, if another write came first."""
        answer = await session.answer(frame)
        if isinstance(answer, Result):
            self.add_untold(answer)
            self.keep_untold(answer)
        # A write that fails may yet have been made. Its events are therefore stored as untold, and
        # a second write strikes them out once this answer is sure to go.
        if not self.journal.untold or isinstance(answer, FrameError):
            self.tenure.close()
        if not await self.commit():
            return None
        if self.tenure.phase is Phase.POSTING:
            self.journal.untold = []
            self.tenure.close()
        return answer

    def unseat(self, reason: Refusal) -> None:
        for seat in self.seats:
            if not seat.ended.done():
                seat.ended.set_result(reason)

    def end(self, reason: Refusal) -> None:
        self.tenure.end()
        self.unseat(reason)
        self._wake.set()


class Seat:
    """One connection's use of a tenure. A newer one on the same worker takes the tenure over."""

    def __init__(self, holder: Holder, session: Session) -> None:
        self.session, self._holder = session, holder
        # Resolves to the reason when the connection must close.
        self.ended: asyncio.Future[Refusal] = asyncio.get_running_loop().create_future()
        holder.unseat(TakenOver())
        holder.seats.append(self)
        holder.keep_saving()

    async def answer(self, frame: IncomingFrame, dropped: int = 0) -> Result | FrameError:
        """An answer with events waits until they are in the log."""
        answer, holder = await self.session.answer(frame, dropped), self._holder
        if isinstance(answer, Result) and (answer.events or holder.journal.untold):
            holder.add_untold(answer)
            await holder.save_soon()
            if holder.tenure.phase is Phase.ENDED:
                raise self.ended.result()
        return answer

    def not_sent(self, answer: Result | FrameError) -> None:
        if isinstance(answer, Result):
            self._holder.keep_untold(answer)

    async def leave(self) -> None:
        self._holder.seats.remove(self)
        if not self._holder.seats:
            self._holder.tenure.close()
            await self._holder.save_soon()
