"""Which cameras this worker runs. A camera is its owner's for as long as that answers the roll."""

import asyncio
import contextlib
import functools
import secrets
import time
from collections import Counter
from typing import get_args

from msgspec.structs import replace
from pydantic import TypeAdapter

from facetrack import metrics
from facetrack.cameras.records import Camera, Transition
from facetrack.cameras.registry import Edit, Registry
from facetrack.cameras.relay import Preview, Relay
from facetrack.cameras.runner import Live, Runner, no_picture
from facetrack.cameras.sharing import plan
from facetrack.errors import NotFound, Refusal, TakenOver, Unavailable
from facetrack.protocol import CameraInfo, CameraStatus, Result, wall_clock
from facetrack.sessions.manager import Sessions
from facetrack.settings import Settings
from facetrack.video.containers import redact

_ROUND_S = 0.5
_LEASE_S = 4.0
# A worker takes cameras from a living one only at this age, in case it keeps crashing.
_PROBATION_S = 5.0
_TIDYING_S = 600.0
_STOPPING_S = 3.0
_SERVER_STOPPED = "the server that ran it stopped"
_UNREADABLE = "its stored settings are damaged, or from a later release: add it again"
_LIVE = TypeAdapter(dict[str, Live])


class Cameras:
    def __init__(self, sessions: Sessions, settings: Settings) -> None:
        self._sessions, self._settings = sessions, settings
        self._id, self._born_at = secrets.token_hex(8), time.monotonic()
        self.store = sessions.watch.store.cameras
        self.registry = Registry(sessions.watch, settings)
        self.relay = Relay(self.store, self._id, self._make_preview)
        self._runners: dict[str, Runner] = {}
        self._lease_left_s: dict[str, float] = {}
        self._due, self._in_round = asyncio.Event(), asyncio.Lock()
        self._is_closed = False

    def wake(self) -> None:
        self._due.set()

    def _live(self) -> dict[str, Live]:
        return {name: live for name, each in self._runners.items() if (live := each.live())}

    def _wanted(self) -> dict[str, Camera]:
        known = self.registry.known.values()
        return {each.name: each for each in known if each.is_readable and not each.config.removed}

    def _trusts_leases(self) -> bool:
        """After an outage of a shared store, every worker's has lapsed."""
        return self._sessions.watch.moment().settled or not self.store.is_shared

    def _died_at(self, worker: str) -> float | None:
        left_s = self._lease_left_s.get(worker, 0)
        is_dead = worker not in ("", self._id) and left_s <= 0 and self._trusts_leases()
        return time.time() + left_s - _LEASE_S if is_dead else None

    async def _call_roll(self) -> None:
        owners = {each.state.owner for each in self.registry.known.values()}
        gone = [
            each for each, left in self._lease_left_s.items() if left < 0 and each not in owners
        ]
        live = _LIVE.dump_json(self._live())
        roll = await self.store.roll_call(self._id, _LEASE_S, live, gone)
        self._lease_left_s = roll.lease_left_s
        await self.registry.refresh(roll.edition)

    def _claims(self) -> list[Camera]:
        cameras, is_shared = self._wanted(), self.store.is_shared
        living = [each for each, left_s in self._lease_left_s.items() if left_s > 0 and is_shared]
        owners = {name: camera.state.owner for name, camera in cameras.items()}
        may_move = is_shared and time.monotonic() - self._born_at > _PROBATION_S
        return [
            cameras[name]
            for name, worker in plan(owners, {self._id, *living}).items()
            if worker == self._id != (owner := owners[name])
            and (not owner or self._died_at(owner) or (may_move and self._trusts_leases()))
        ]

    def _claim(self, seen: Camera, camera: Camera | None) -> Edit:
        if not camera or camera.config.removed or camera.state.owner != seen.state.owner:
            raise TakenOver
        changes = [Transition(time.time(), "connecting")]
        if (died_at := self._died_at(camera.state.owner)) and camera.state.logged == "up":
            changes.insert(0, Transition(max(died_at, camera.state.since), "down", _SERVER_STOPPED))
        return Edit(replace(camera.state, owner=self._id, changed_at=0), changes)

    def _run_own(self) -> None:
        own = {name: each for name, each in self._wanted().items() if each.state.owner == self._id}
        for name, runner in list(self._runners.items()):
            if runner.task.done():
                del self._runners[name]
            elif name not in own or own[name].config != runner.camera.config:
                runner.stop()
            else:
                runner.status.correct(own[name].state)
        for name in own.keys() - self._runners.keys():
            parts = self.registry, self._sessions, self._settings, self.relay.publish
            self._runners[name] = Runner(own[name], *parts)
            self._runners[name].task.add_done_callback(lambda _: self.wake())

    async def _round(self) -> None:
        with contextlib.suppress(Unavailable):
            await self._call_roll()
            for camera in self._claims():
                with contextlib.suppress(TakenOver):
                    await self.registry.change(camera.name, functools.partial(self._claim, camera))
                    self.wake()
            self._run_own()
            await asyncio.gather(*(each.status.try_to_store() for each in self._runners.values()))
        for name in self.relay.watchers.keys() & self.registry.known.keys():
            self.relay.want(name, self.registry.known[name].state.owner)
        statuses = Counter(runner.status.name for runner in self._runners.values())
        for status in get_args(CameraStatus):
            metrics.CAMERAS.labels(status).set(statuses[status])

    async def _keep_running(self) -> None:
        while not self._is_closed:
            self._due.clear()
            async with self._in_round:
                await self._round()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._due.wait(), _ROUND_S)

    async def _keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(2 * _ROUND_S)
            with contextlib.suppress(Unavailable):
                await self.registry.tidy()
                await asyncio.sleep(min(_TIDYING_S, self._settings.totals_age_s / 10))

    async def run(self) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for job in (self._keep_running, self._keep_tidy, self.relay.run):
                tasks.create_task(job())

    async def close(self) -> None:
        """Save the cameras' sessions, and leave the cameras for other workers to take at once."""

        def release(camera: Camera | None) -> Edit:
            if not camera or camera.state.owner != self._id:
                raise TakenOver
            stopped = Transition(time.time(), "down", _SERVER_STOPPED)
            return Edit(replace(camera.state, owner=""), [stopped])

        self._is_closed = True
        with contextlib.suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_STOPPING_S), self._in_round:
                for runner in self._runners.values():
                    runner.stop()
                for name, runner in self._runners.items():
                    await runner.task
                    await runner.status.try_to_store()
                    with contextlib.suppress(TakenOver):
                        await self.registry.change(name, release)
                await self.store.roll_call(self._id, 0, b"{}", [])
        for runner in self._runners.values():
            runner.stop()
            runner.task.cancel()

    async def remove(self, name: str, with_totals: bool) -> None:
        """The session goes before the totals, since it writes them."""
        session_id = await self.registry.remove(name, with_totals)
        self.wake()
        if session_id:
            with contextlib.suppress(NotFound):
                await self._sessions.delete(session_id)
        if with_totals:
            await self.store.erase_totals(name)

    async def _make_preview(self, name: str, max_width: int | None) -> tuple[Result, bytes]:
        if name not in self._runners:
            raise no_picture()
        return await self._runners[name].preview(max_width)

    async def locate(self, name: str) -> Camera:
        """A camera that runs here can be watched while the store is down."""
        camera = self._runners[name].camera if name in self._runners else None
        try:
            camera = await self.registry.find(name)
        except Unavailable:
            if not camera:
                raise
        owner = camera.state.owner
        if not self.store.is_shared and owner not in ("", self._id) and not self._died_at(owner):
            raise Refusal("another server that shares the data folder runs this camera")
        return camera

    async def preview(self, name: str, max_width: int | None) -> Preview:
        owner = (await self.locate(name)).state.owner
        return await self.relay.preview(name, owner or self._id, max_width)

    async def describe(self, cameras: list[Camera]) -> list[CameraInfo]:
        noted = await self.store.live()
        owners = {each.state.owner for each in cameras}
        live = {each: _LIVE.validate_json(noted[each]) for each in owners & noted.keys()}
        live[self._id] = self._live()
        return [self._info(each, live.get(each.state.owner)) for each in cameras]

    def _info(self, camera: Camera, owners_live: dict[str, Live] | None) -> CameraInfo:
        config, state = camera.config, camera.state
        change = Transition(state.since, state.status, state.error)
        if not camera.is_readable:
            change = Transition(state.since, "down", _UNREADABLE)
        elif owners_live is None and (died_at := self._died_at(state.owner)):
            change = Transition(max(died_at, state.since), "down", _SERVER_STOPPED)
        live = (owners_live or {}).get(camera.name) if change.status == "up" else None
        return CameraInfo(
            name=camera.name,
            url=redact(config.url) if camera.is_readable else "",
            verify_tls=config.verify_tls,
            options=camera.options,
            max_fps=config.max_fps,
            status=change.status,
            since=wall_clock(change.time),
            error=change.error,
            session=state.session or None,
            **(dict(live) if live else {}),
        )
