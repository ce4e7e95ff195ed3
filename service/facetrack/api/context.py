"""What every route works with."""

import asyncio
from dataclasses import dataclass

from starlette.requests import HTTPConnection

from facetrack.api.access import opens, require_session_id
from facetrack.api.budget import Budget
from facetrack.cameras.manager import Cameras
from facetrack.errors import NotAuthorised, Refusal, Restarting, TakenOver
from facetrack.sessions.manager import Sessions
from facetrack.sessions.watch import Found
from facetrack.settings import Settings


@dataclass(frozen=True, slots=True)
class Context:
    settings: Settings
    sessions: Sessions
    cameras: Cameras
    budget: Budget
    # Resolves when the server begins to stop.
    stopping: asyncio.Future[Refusal]

    async def open(self, connection: HTTPConnection, session_id: str) -> Found:
        """A session's record, for a caller who has the key or its token."""
        require_session_id(connection, session_id, self.settings)
        found = await self.sessions.watch.find(session_id)
        if not opens(connection, found.record.envelope.token_hash, self.settings):
            raise NotAuthorised("the key or token is wrong")
        return found

    async def open_to_feed(self, connection: HTTPConnection, session_id: str) -> Found:
        found = await self.open(connection, session_id)
        if camera := found.record.envelope.camera:
            raise TakenOver(f"the camera {camera} feeds this session")
        self.sessions.refuse_if_overloaded()
        return found

    def stop(self) -> None:
        if not self.stopping.done():
            self.stopping.set_result(Restarting("the server is stopping"))
            self.sessions.watch.feed.wake()


def context_of(connection: HTTPConnection) -> Context:
    context: Context = connection.state.context
    return context
