"""The status of a camera that runs here, and its way into the store."""

import asyncio
import contextlib
import logging
import time

from msgspec.structs import replace

from facetrack.cameras.records import Camera, State, Transition
from facetrack.cameras.registry import Edit, Registry
from facetrack.errors import Refusal, TakenOver
from facetrack.logs import log
from facetrack.protocol import CameraStatus

_MAX_UNSTORED = 1000


class Status:
    """Its changes wait here for as long as the store is down."""

    def __init__(self, camera: Camera, registry: Registry) -> None:
        self._camera, self._registry = camera, registry
        self.name: CameraStatus = "connecting"
        self.error: str | None = None
        self._unstored: list[Transition] = []
        self._storing = asyncio.Lock()

    def become(self, name: CameraStatus, error: str | None = None, at: float = 0) -> None:
        if (name, error) != (self.name, self.error):
            level = logging.WARNING if error else logging.INFO
            log(f"camera {name}", level, camera=self._camera.name, reason=error)
            self.name, self.error = name, error
            self._unstored.append(Transition(at or time.time(), name, error))
            del self._unstored[:-_MAX_UNSTORED]

    def correct(self, stored: State) -> None:
        """A store that went back in time may have lost a change that it had taken."""
        if not self._unstored and (stored.status, stored.error) != (self.name, self.error):
            self._unstored.append(Transition(time.time(), self.name, self.error))

    async def store(self, session: str | None = None) -> Camera:
        """Raises `TakenOver` if the camera has been edited, removed or given to another worker."""

        def edit(camera: Camera | None) -> Edit:
            mine = self._camera
            if not camera or (camera.config, camera.state.owner) != (mine.config, mine.state.owner):
                raise TakenOver
            return Edit(replace(camera.state, session=session or camera.state.session), changes)

        async with self._storing:
            changes = list(self._unstored)
            camera = await self._registry.change(self._camera.name, edit)
            self._unstored = [each for each in self._unstored if each not in changes]
            return camera

    async def try_to_store(self) -> None:
        if self._unstored:
            with contextlib.suppress(Refusal):
                await self.store()
