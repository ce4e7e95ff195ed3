"""A session in this worker's memory."""

import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from facetrack import frames, metrics
from facetrack.errors import BadFrame
from facetrack.logs import log
from facetrack.protocol import FrameError, Result, Tag
from facetrack.sessions.pool import Pool
from facetrack.settings import Settings
from facetrack.stores.contract import Envelope
from tracker_core.models import Models
from tracker_core.tracker import Tracker

_Value = TypeVar("_Value")


class Session:
    def __init__(
        self, session_id: str, envelope: Envelope, models: Models, pool: Pool, settings: Settings
    ) -> None:
        self.id, self.envelope = session_id, envelope
        self.frames = self.answers = self.face_count = 0
        # What the store has: its revision, its blobs, and the stream time of their learned part.
        self.revision = ""
        self.saved_names: set[str] = set()
        self.learned_until: float | None = None
        options = envelope.options.for_tracker(max_remembered=settings.max_remembered)
        self._tracker = Tracker(options, models)
        # A thread's lock, since a frame runs on when the task that awaited it is cancelled.
        self._lock = threading.Lock()
        self._pool, self._settings = pool, settings

    async def use(self, job: Callable[[Tracker], _Value]) -> _Value:
        def locked() -> _Value:
            with self._lock:
                return job(self._tracker)

        return await self._pool.run(locked)

    async def restore(self, state: dict[str, bytes], next_id: int = 1) -> None:
        problems = await self.use(lambda tracker: tracker.restore(state, next_id))
        self.saved_names = set() if problems else set(state)
        self.learned_until = self._tracker.time
        for problem in problems:
            metrics.UNREADABLE.inc()
            log("stored state dropped", logging.WARNING, session=self.id, reason=problem)

    def accept(
        self, image: bytes | str | BadFrame, timestamp_ms: float | None, tag: Tag, live: bool
    ) -> frames.IncomingFrame:
        """Number a frame. A `live` one with no timestamp takes its arrival time."""
        if timestamp_ms is None and live:
            timestamp_ms = round(1000 * (time.time() - self.envelope.created_at), 1)
        self.frames += 1
        return frames.IncomingFrame(self.frames - 1, image, timestamp_ms, tag)

    async def answer(self, frame: frames.IncomingFrame) -> Result | FrameError:
        started = time.monotonic()
        answer = await self.use(lambda tracker: frames.answer(tracker, frame, self._settings))
        self.answers += 1
        if isinstance(answer, Result):
            self.face_count = len(answer.faces)
            metrics.FRAMES.inc()
            metrics.LATENCY.observe(time.monotonic() - started)
        else:
            metrics.ERRORS.labels(answer.code).inc()
        return answer
