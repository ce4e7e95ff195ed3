"""The stored cameras: reading them, changing one safely, and putting back what a store lost."""

import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from facetrack.cameras.records import Camera, Config, State, Transition, advance, read_camera
from facetrack.cameras.store import StoredCamera
from facetrack.errors import NotFound, TooMany
from facetrack.events.log import position_at
from facetrack.sessions.watch import Watch
from facetrack.settings import Settings


class Edit(NamedTuple):
    state: State
    changes: list[Transition]
    config: Config | None = None


def no_such_camera() -> NotFound:
    return NotFound("no such camera")


def _recency(camera: Camera) -> tuple[float, int]:
    return camera.config.edited_at, camera.stored.stamp


def _edited_after(camera: Camera | None) -> float:
    """Later than the last edit, even if another server's clock is ahead."""
    return max(time.time(), camera.config.edited_at + 0.001 if camera else 0)


class Registry:
    def __init__(self, watch: Watch, settings: Settings) -> None:
        self._watch, self._store, self._settings = watch, watch.store.cameras, settings
        self.known: dict[str, Camera] = {}  # as of the last `refresh`, removed ones included
        self._edition, self._life = -1, watch.life()

    async def read(self, name: str | None = None) -> dict[str, Camera]:
        stored = await self._store.read(name)
        return {each: read_camera(each, stored[each]) for each in sorted(stored)}

    async def find(self, name: str) -> Camera:
        camera = (await self.read(name)).get(name)
        if not camera or camera.config.removed:
            raise no_such_camera()
        return camera

    async def refresh(self, edition: int) -> None:
        life = self._watch.life()
        if (edition, life) == (self._edition, self._life):
            return
        cameras = await self.read()
        if life != self._watch.life():
            return
        if life != self._life:
            for name, known in self.known.items():
                await self._put_back(known, cameras.get(name))
            cameras = await self.read()
        if life == self._watch.life():
            self.known, self._edition, self._life = cameras, edition, life

    async def _put_back(self, known: Camera, stored: Camera | None) -> None:
        """The store has come back, perhaps with old data or none."""
        while not stored or _recency(stored) < _recency(known):
            stamp = stored.stored.stamp if stored else 0
            if await self._store.swap(known.name, stamp, known.stored, []):
                return
            stored = (await self.read(known.name)).get(known.name)

    async def change(self, name: str, edit: Callable[[Camera | None], Edit]) -> Camera:
        """Returns the camera as written. `edit` may be called again, and raises to give up."""
        while True:
            camera = (await self.read(name)).get(name)
            old, wanted = camera.stored if camera else StoredCamera(0, b"", b""), edit(camera)
            state, events = advance(name, wanted.state, wanted.changes)
            config = msgspec.json.encode(wanted.config) if wanted.config else old.config
            stamp = max(position_at(time.time()), old.stamp + 1)
            new = StoredCamera(stamp, config, msgspec.json.encode(state))
            if await self._store.swap(name, old.stamp, new, events):
                if events:
                    self._watch.feed.wake()
                return read_camera(name, new)

    async def put(
        self, name: str, choose: Callable[[Config | None], Config]
    ) -> tuple[Camera, bool]:
        """The camera, and whether it is new. `choose` is given what it replaces."""
        others = sum(not each.config.removed for each in (await self.read()).values())
        is_new = False

        def edit(camera: Camera | None) -> Edit:
            nonlocal is_new
            old = camera if camera and not camera.config.removed else None
            is_new, limit = old is None, self._settings.max_cameras
            if is_new and others >= limit:
                raise TooMany(f"there are {limit} cameras already, the limit")
            config = choose(old.config if old and old.is_readable else None)
            if old and replace(config, edited_at=old.config.edited_at) == old.config:
                return Edit(old.state, [])
            now = _edited_after(camera)
            state = old.state if old else State(since=now)
            return Edit(state, [Transition(now, "connecting")], replace(config, edited_at=now))

        return await self.change(name, edit), is_new

    async def remove(self, name: str, with_totals: bool) -> str:
        """Returns its session, which is the caller's to delete. Totals are only hidden here."""

        def edit(camera: Camera | None) -> Edit:
            if not camera or (camera.config.removed and not with_totals):
                raise no_such_camera()
            config = Config(
                options=camera.config.options,
                edited_at=_edited_after(camera),
                removed=True,
                has_totals=not with_totals,
            )
            return Edit(State(session=camera.state.session), [], config)

        return (await self.change(name, edit)).state.session

    async def tidy(self) -> None:
        """Trim the totals, and forget a removed camera once it has none."""
        oldest = time.time() - self._settings.totals_age_s
        for name, camera in list(self.known.items()):
            await self._store.erase_totals(name, int(oldest) if camera.config.has_totals else None)
            if camera.config.removed and camera.config.edited_at < oldest:
                await self._store.swap(name, camera.stored.stamp, None, [])
