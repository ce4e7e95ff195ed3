"""The event log in a Redis Stream. The logic is in lua/log.lua."""

from facetrack.errors import Trimmed
from facetrack.events.log import Page, Row, read_row
from facetrack.protocol import LoggedEvent
from facetrack.settings import Settings
from facetrack.stores.redis_script import RedisScript

_TRIM_BATCH = 500


def event_names(events: list[Row]) -> list[tuple[str, str]]:
    """What the script indexes them by."""
    return [(row.session, row.camera or "") for row in events]


def _prefix(session: str | None, camera: str | None) -> str:
    return f"s:{session}:" if session else f"c:{camera}:" if camera else ""


class RedisLog:
    def __init__(self, script: RedisScript, settings: Settings) -> None:
        self._script, self._settings = script, settings

    async def read(
        self, after: int | None, limit: int, session: str | None = None, camera: str | None = None
    ) -> Page:
        # Positions travel as text, because Lua prints a number with only 14 digits.
        (trimmed, last), rows = await self._script.run(
            "events", after=str(after or 0), limit=limit, prefix=_prefix(session, camera)
        )
        if after is not None and after < int(trimmed):
            raise Trimmed(int(trimmed))
        events = [read_row(int(position), body) for position, body in rows]
        position = int(rows[-1][0]) if len(rows) == limit else max(int(last), after or 0)
        return Page([event for event in events if camera in (None, event.camera)], position)

    async def read_back(
        self, before: int | None, limit: int, session: str | None = None, camera: str | None = None
    ) -> list[LoggedEvent]:
        last = str(before - 1) if before else "9" * 16
        _, rows = await self._script.run(
            "events", last=last, limit=limit, prefix=_prefix(session, camera)
        )
        events = [read_row(int(position), body) for position, body in rows]
        return [event for event in events if camera in (None, event.camera)]

    async def lead(self, name: str, owner: str, position: int, lease_s: float) -> int | None:
        noted = await self._script.run(
            "lead", name=name, owner=owner, position=str(position), lease_s=lease_s
        )
        return int(noted) if noted else None

    async def trim(self) -> None:
        most, age_s = self._settings.max_events, self._settings.event_age_s
        while await self._script.run("trim", batch=_TRIM_BATCH, max_events=most, age_s=age_s):
            pass
