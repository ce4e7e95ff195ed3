"""A session's tracker in this worker's memory."""

import asyncio
import math
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from facetrack import frames
from facetrack.errors import BadFrame
from facetrack.events.journal import Report
from facetrack.protocol import FrameError, Result
from facetrack.sessions.pool import Pool
from facetrack.settings import Settings
from facetrack.stores.envelope import Envelope
from tracker_core.results import Ended, Event
from tracker_core.tracker import Tracker

_Value = TypeVar("_Value")

# What faces have learned is large and changes slowly, so a stream saves it only this often.
_LEARNED_PERIOD_S = 5.0
# A session whose frames take this much CPU time on average is costly, whatever their headers say.
_COSTLY_S = 0.04
_COST_SMOOTHING = 0.25


@dataclass(frozen=True, slots=True)
class Checkpoint:
    revision: str
    frames: int
    next_id: int
    state: dict[str, bytes]


@dataclass(frozen=True, slots=True)
class Workshop:
    """What the sessions of a worker share."""

    settings: Settings
    pool: Pool
    new_tracker: Callable[[Envelope], Tracker]
    # Raises `Unavailable` unless there is memory for a session to work on so many pixels.
    make_room: Callable[["Session", int], None]


class Session:
    def __init__(self, session_id: str, envelope: Envelope, workshop: Workshop) -> None:
        self.id, self.envelope = session_id, envelope
        self.frames = self.face_count = self.pixels = 0
        self._workshop, self._tracker = workshop, workshop.new_tracker(envelope)
        # Jobs wait for their turn here, so that none takes up a thread in waiting.
        self._turn = asyncio.Lock()
        # A job runs on, past its turn, if the task that awaited it is cancelled.
        self._lock = threading.Lock()
        self._cost_s = 0.0
        self._events: list[tuple[float, Event | Ended]] = []
        self._seen_at: dict[int, float] = {}
        self._observed_s = self._observed_until = 0.0
        self._last = Checkpoint("", 0, 1, {})
        # The frame count, stream time and clock time at which the learned part was last taken.
        self._learned: tuple[int, float | None, float] = (0, None, -math.inf)

    async def _run(self, job: Callable[[Tracker], _Value], costly: bool = False) -> _Value:
        def locked() -> _Value:
            with self._lock:
                return job(self._tracker)

        return await self._workshop.pool.run(locked, costly)

    async def use(self, job: Callable[[Tracker], _Value]) -> _Value:
        async with self._turn:
            return await self._run(job)

    def _report(self, tracker: Tracker, now: float) -> Report:
        events, seen_at, self._events, self._seen_at = self._events, self._seen_at, [], {}
        listed = {face.id for face in tracker.faces()}
        observed, self._observed_s = (self._observed_s, self._observed_until or now), 0.0
        return Report(now, tracker.time, events, seen_at, listed, tracker.summaries(), *observed)

    async def restore(self, stored: Checkpoint, stored_at: float) -> tuple[Report, list[str]]:
        """The faces as they now are, and what was unreadable."""

        def job(tracker: Tracker) -> tuple[Report, list[str]]:
            problems = tracker.restore(stored.state, stored.next_id)
            return self._report(tracker, stored_at), problems

        report, problems = await self.use(job)
        since = report.stream_time if stored.state and not problems else None
        self.frames, self._last = stored.frames, stored
        self._learned = stored.frames, since, time.monotonic()
        return report, problems + [f"option: {name}" for name in self.envelope.unreadable]

    async def skip_to(self, frames: int, next_id: int) -> None:
        """Go on past the frame numbers and face ids that another writer has used."""

        def job(tracker: Tracker) -> None:
            state = {name: blob or b"" for name, blob in tracker.snapshot().items()}
            tracker.restore(state, next_id)

        async with self._turn:
            await self._run(job)
            self.frames = max(self.frames, frames)

    async def forget_faces(self) -> None:
        """The next save ends them in the log, with the summaries that were last saved."""
        async with self._turn:
            await self._run(lambda tracker: tracker.restore({}, tracker.next_id))
            self.face_count, self._learned = 0, (-1, None, -math.inf)

    async def checkpoint(
        self, final: bool, patience_s: float | None
    ) -> tuple[Checkpoint, Report] | None:
        """None if nothing has changed, or if a frame holds the tracker for over `patience_s`."""
        try:
            async with asyncio.timeout(patience_s):
                await self._turn.acquire()
        except TimeoutError:
            return None
        try:
            return await self._checkpoint(final)
        finally:
            self._turn.release()

    async def _checkpoint(self, final: bool) -> tuple[Checkpoint, Report] | None:
        last, (learned_frames, since, learned_at) = self._last, self._learned
        with_learned = final or since is None or time.monotonic() > learned_at + _LEARNED_PERIOD_S
        if self.frames == (learned_frames if with_learned else last.frames):
            return None

        def job(tracker: Tracker) -> tuple[Checkpoint, Report]:
            changed = tracker.snapshot(since if with_learned else math.inf, last.state)
            state = {
                name: last.state[name] if blob is None else blob for name, blob in changed.items()
            }
            taken = Checkpoint(secrets.token_hex(8), self.frames, tracker.next_id, state)
            return taken, self._report(tracker, time.time())

        self._last, report = await self._run(job)
        if with_learned:
            self._learned = self.frames, report.stream_time, time.monotonic()
        return self._last, report

    def arrival_ms(self) -> float:
        return round(1000 * (time.time() - self.envelope.created_at), 1)

    async def answer(self, frame: frames.IncomingFrame, dropped: int = 0) -> Result | FrameError:
        """A frame is counted only here, so one that is never answered can be sent again."""
        async with self._turn:
            answer = await self._track(frame, self.frames + dropped)
            self.frames += dropped + 1
            if isinstance(answer, Result):
                self._note(answer, frame.observed_s)
        if dropped:
            answer.dropped = dropped
        return answer

    async def _track(self, frame: frames.IncomingFrame, number: int) -> Result | FrameError:
        def attempt(tracker: Tracker) -> Result | FrameError | frames.Opened:
            """An ordinary frame is done in this one job. Any other comes back for a decision."""
            began = time.thread_time()
            try:
                image = opened or frames.open_image(frame.image, tracker, self._workshop.settings)
                if not opened and (image.is_costly > costly or image.pixels > self.pixels):
                    return image
                return frames.track_pixels(
                    tracker, image.decode(), number, frame.timestamp_ms, frame.tag
                )
            except BadFrame as error:
                return frames.refuse(error, number, frame.tag)
            finally:
                self._cost_s += _COST_SMOOTHING * (time.thread_time() - began - self._cost_s)

        opened, costly = None, self._cost_s > _COSTLY_S or frame.is_bulky
        while isinstance(outcome := await self._run(attempt, costly), frames.Opened):
            opened, costly = outcome, costly or outcome.is_costly
            if opened.pixels > self.pixels:
                self._workshop.make_room(self, opened.pixels)
                self.pixels = opened.pixels
        return outcome

    def _note(self, result: Result, observed_s: float) -> None:
        now, self.face_count = time.time(), len(result.faces)
        self._observed_s, self._observed_until = self._observed_s + observed_s, now
        for face in result.faces:
            if face.state == "tracked":
                self._seen_at[face.id] = now
        for event in result.events:
            self._events.append((now, event))
