"""Holding a claim on a session, and writing its state behind the frames."""

import asyncio
import contextlib
import logging
import secrets
import time

from facetrack import metrics
from facetrack.errors import NotFound, Refusal, TakenOver, Unavailable
from facetrack.logs import log
from facetrack.sessions.session import Session
from facetrack.stores.contract import Claim, Outcome, Store, Write, WriterKind

HEARTBEAT_S = 1.0
_LEARNED_PERIOD_S = 5.0
_LEAST_PAUSE_S = 0.02
_RETRY_S = 0.25


class Writer:
    def __init__(self, session: Session, store: Store, claim: Claim, kind: WriterKind) -> None:
        self.session, self._store, self._claim, self._kind = session, store, claim, kind
        # Resolves to the reason when the stream must close.
        self.evicted: asyncio.Future[Refusal] = asyncio.get_running_loop().create_future()
        self.saved_at = self._learned_at = time.monotonic()
        self._saved_answers = session.answers
        self._next_id = claim.next_id
        self._wake = asyncio.Event()
        self._closing = False

    def evict(self, reason: Refusal) -> None:
        if not self.evicted.done():
            self.evicted.set_result(reason)

    def hurry(self) -> None:
        """Save soon: a face has come or gone, and a crash must not undo that."""
        self._wake.set()

    def close(self) -> None:
        self._closing = True
        self._wake.set()

    async def save(self, release: bool, whole: bool = False) -> None:
        session, started = self.session, time.monotonic()
        frames, answers = session.frames, session.answers
        state, revision = None, session.revision
        with_learned = release or whole or started - self._learned_at >= _LEARNED_PERIOD_S
        since = None if whole else session.learned_until if with_learned else float("inf")
        if with_learned or answers != self._saved_answers:
            known, revision = session.saved_names, secrets.token_hex(8)
            state, self._next_id, stream_time = await session.use(
                lambda tracker: (tracker.snapshot(since, known), tracker.next_id, tracker.time)
            )
        base = None if whole else session.revision
        write = Write(
            self._claim,
            self._kind,
            session.envelope,
            frames,
            self._next_id,
            base,
            revision,
            state,
            release,
        )
        match await self._store.write(session.id, write):
            case Outcome.BEHIND:
                return await self.save(release, whole=True)
            case Outcome.TAKEN:
                raise TakenOver
            case Outcome.DELETED:
                raise NotFound
        session.revision, self._saved_answers, self.saved_at = revision, answers, started
        if state is not None:
            session.saved_names = set(state)
            if with_learned:
                session.learned_until, self._learned_at = stream_time, started

    async def keep_saving(self, patience_s: float) -> None:
        """Until closed and saved, or evicted. A closed session waits `patience_s` for the store."""
        failing = False
        while not (self._closing and time.monotonic() - self.saved_at > patience_s and failing):
            if failing:
                await asyncio.sleep(_RETRY_S if self._closing else HEARTBEAT_S)
            elif not self._closing:
                await asyncio.sleep(_LEAST_PAUSE_S)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), HEARTBEAT_S - _LEAST_PAUSE_S)
            self._wake.clear()
            release = self._closing
            try:
                await self.save(release)
            except Unavailable as error:
                metrics.STORE_ERRORS.inc()
                if not failing:
                    log("save failed", logging.WARNING, session=self.session.id, reason=str(error))
                failing = True
            except Refusal as reason:
                return self.evict(reason)
            else:
                if release:
                    return
                failing = False
