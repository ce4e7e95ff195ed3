"""What every route works with."""

from dataclasses import dataclass

from starlette.requests import HTTPConnection

from facetrack.api.access import open_record
from facetrack.sessions.manager import Sessions
from facetrack.settings import Settings
from facetrack.stores.contract import Record


@dataclass(frozen=True, slots=True)
class Context:
    settings: Settings
    sessions: Sessions

    async def open(self, connection: HTTPConnection, session_id: str) -> Record:
        return await open_record(connection, session_id, self.sessions.store, self.settings)


def context_of(connection: HTTPConnection) -> Context:
    context: Context = connection.state.context
    return context
