"""One camera on this worker: its pictures go into its session, and decide its status."""

import asyncio
import contextlib
import secrets
import time
from collections import deque
from collections.abc import Callable

from msgspec.structs import replace
from pydantic import BaseModel

from facetrack import frames, metrics
from facetrack.cameras.connection import CameraFault, timed_out
from facetrack.cameras.previews import preview_of
from facetrack.cameras.pulling import Pull, Shot
from facetrack.cameras.records import Camera
from facetrack.cameras.registry import Registry
from facetrack.cameras.status import Status
from facetrack.errors import NotFound, Refusal, TakenOver, Unavailable
from facetrack.logs import log_exception
from facetrack.protocol import Result
from facetrack.sessions.holder import Seat
from facetrack.sessions.manager import Sessions
from facetrack.settings import Settings
from facetrack.stores.envelope import new_envelope
from tracker_core.clock import Clock
from tracker_core.results import Face

_LOOK_S = 0.5
_RATE_S = 5.0
# The longest that frames wait for `camera_up` to be logged before them.
_PATIENCE_S = 1.0
_FROZEN = "frozen: the camera sends one and the same picture"


def no_picture(cause: str | None = None) -> Unavailable:
    return Unavailable(f"the camera has no picture: {cause or 'it is connecting'}")


class Live(BaseModel):
    """What a camera that is up sees just now."""

    fps: float
    width: int
    height: int
    faces: list[Face]


class Runner:
    def __init__(
        self,
        camera: Camera,
        registry: Registry,
        sessions: Sessions,
        settings: Settings,
        publish: Callable[[str, Result], None],
    ) -> None:
        self.camera, self._sessions = camera, sessions
        self._settings, self._publish = settings, publish
        self._patience_s = settings.camera_timeout_s + 1 / (camera.config.max_fps or 1000)
        self.status, self._previewing = Status(camera, registry), asyncio.Lock()
        self._news, self._stopped = asyncio.Event(), asyncio.Event()
        self._waiting: Shot | None = None
        self._fault: str | None = None
        self._faulted_at = 0.0
        self._refusal: str | None = None  # of the last frame
        self._latest: tuple[Shot, Result] | None = None
        self._previews: dict[int | None, bytes] = {}
        self._tracked_at: deque[float] = deque(maxlen=256)
        # The tracker's own rule for time, so that observed seconds and faces' seconds agree.
        self._clock = Clock()
        self._loop = asyncio.get_running_loop()
        self._pull = Pull(camera, settings, self._tell)
        self.task = asyncio.create_task(self._run())

    def stop(self) -> None:
        """`task` ends once the frame in hand is tracked and the session is saved."""
        self._pull.stop()
        self._stopped.set()
        self._news.set()

    def _tell(self, news: Shot | CameraFault) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._hear, news)

    def _hear(self, news: Shot | CameraFault) -> None:
        if isinstance(news, CameraFault):
            metrics.CAMERA_FAILURES.inc()
            self._fault, self._faulted_at = str(news), time.monotonic()
        else:
            if self._waiting:
                metrics.DROPPED.inc()
                news = news._replace(skipped=news.skipped + self._waiting.skipped + 1)
            self._waiting, self._fault = news, None
        self._news.set()

    def _go_down(self, cause: str) -> None:
        self.status.become("down", cause)
        if cause != _FROZEN:
            self._latest = None

    async def _find_session(self) -> str:
        """The one that it had, unless that is gone or has other options."""
        sessions, camera = self._sessions, await self.status.store()
        if session_id := camera.state.session:
            with contextlib.suppress(NotFound):
                found = await sessions.watch.find(session_id)
                if found.record.envelope.options == camera.options:
                    return session_id
                await sessions.delete(session_id)
        session_id, no_token = secrets.token_hex(16), secrets.token_hex(32)
        envelope = new_envelope(camera.options, no_token, time.time(), camera.name)
        await sessions.create(session_id, envelope)
        await self.status.store(session_id)
        return session_id

    async def _run(self) -> None:
        while not self._stopped.is_set():
            try:
                async with self._sessions.stream(await self._find_session()) as seat:
                    await self._follow(seat)
            except (NotFound, TakenOver):
                pass
            except Refusal as refusal:
                self._go_down(f"the server cannot track it: {refusal}")
            except Exception:
                log_exception("camera failed", camera=self.camera.name)
                self._go_down("the server cannot track it: see its log")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), _LOOK_S)

    async def _follow(self, seat: Seat) -> None:
        """Stream time is the time of day, so a tracker that was restored knows its own age."""
        session, followed_at = seat.session, time.monotonic()
        seen_at = await session.use(lambda tracker: tracker.time)
        memory_s = max(self.camera.options.remember_s, self._patience_s)
        while not self._stopped.is_set() and not seat.ended.done():
            # With no frames nothing else would end its faces, or erase their likeness.
            if seen_at and time.time() - seen_at > memory_s:
                await session.forget_faces()
                seen_at = 0
            shot, self._waiting = self._waiting, None
            if shot and await self._track(seat, shot):
                seen_at = time.time()
            self._check(followed_at)
            if not self._waiting and not self._stopped.is_set():
                self._news.clear()
                alarm = self._loop.call_later(_LOOK_S, self._news.set)
                await self._news.wait()
                alarm.cancel()

    def _check(self, followed_at: float) -> None:
        now, fault, self._fault = time.monotonic(), self._fault, None
        quiet_s = now - max(followed_at, self._tracked_at[-1] if self._tracked_at else 0)
        is_overdue = quiet_s > self._patience_s and not self._waiting
        sends_pictures = self._pull.pictured_at > max(now - self._patience_s / 2, self._faulted_at)
        if fault:
            self._go_down(fault)
        elif is_overdue and sends_pictures:
            self._go_down(self._refusal or _FROZEN)
        elif is_overdue and self.status.name == "up":
            self._go_down(str(timed_out(self._settings.camera_timeout_s)))

    async def _track(self, seat: Seat, shot: Shot) -> bool:
        started, was_up = time.monotonic(), self.status.name == "up"
        taken_at = time.time() - (started - shot.time)
        timestamp_ms = round(1000 * taken_at, 1)
        clock = replace(self._clock)  # a frame that is refused does not move it
        observed_s = clock.tick(timestamp_ms / 1000, 1 / self.camera.options.fps).watched_s
        frame = frames.IncomingFrame(shot.image, timestamp_ms, None, observed_s)
        # The first frame's events wait for the session's next save, so `camera_up` comes first.
        answer = await (seat if was_up else seat.session).answer(frame, shot.skipped)
        metrics.count_answer(answer, started)
        if not isinstance(answer, Result):
            self._refusal = f"undecodable: {answer.message}"
            if not was_up:
                self._go_down(self._refusal)
            return False
        metrics.CAMERA_DELAY.observe(time.monotonic() - shot.time)
        self._clock, self._refusal, self._latest, self._previews = clock, None, (shot, answer), {}
        self._tracked_at.append(shot.time)
        self._pull.stillness.has_faces = any(face.state == "tracked" for face in answer.faces)
        if not was_up:
            self.status.become("up", at=taken_at)
            await asyncio.wait(
                [asyncio.create_task(self.status.try_to_store())], timeout=_PATIENCE_S
            )
        self._publish(self.camera.name, answer)
        return True

    def live(self) -> Live | None:
        if self.status.name != "up" or not self._latest:
            return None
        now, result = time.monotonic(), self._latest[1]
        times = [each for each in self._tracked_at if now - each < _RATE_S]
        # The time since the last frame counts once it is longer than a step.
        span_s = max(times[-1] - times[0], now - times[1]) if len(times) > 1 else 0
        fps = round((len(times) - 1) / span_s, 1) if span_s else 0.0
        return Live(fps=fps, width=result.width, height=result.height, faces=result.faces)

    async def preview(self, max_width: int | None) -> tuple[Result, bytes]:
        async with self._previewing:
            if not self._latest:
                raise no_picture(self.status.error)
            (shot, result), made = self._latest, self._previews
            if max_width not in made:
                jpeg = await asyncio.to_thread(preview_of, shot, result, max_width)
                made.clear()
                made[max_width] = jpeg
            return result, made[max_width]
