"""Cameras and their totals in the data folder."""

import asyncio
import time
from collections.abc import AsyncIterator

from facetrack.cameras.store import Roll, StoredCamera
from facetrack.events.log import Row
from facetrack.stores.sqlite_file import Database
from facetrack.stores.sqlite_log import SqliteLog
from facetrack.totals.tally import TotalsRow


class SqliteCameras:
    """Servers that share the folder each keep the cameras that they took first."""

    is_shared = False

    def __init__(self, database: Database, log: SqliteLog) -> None:
        self._run, self._db, self._log = database.run, database.connection, log
        self._scrub = database.scrub

    async def read(self, name: str | None = None) -> dict[str, StoredCamera]:
        query = "SELECT name, stamp, config, state FROM cameras WHERE :name IN (name, '')"
        rows = await self._run(
            lambda: self._db.execute(query, {"name": name or ""}).fetchall(), writes=False
        )
        return {row[0]: StoredCamera(*row[1:]) for row in rows}

    async def swap(
        self, name: str, replaces: int, camera: StoredCamera | None, events: list[Row]
    ) -> bool:
        def job() -> tuple[bool, bool]:
            query = "SELECT stamp, config FROM cameras WHERE name = ?"
            stamp, config = self._db.execute(query, (name,)).fetchone() or (0, None)
            if stamp != replaces:
                return False, False
            if camera:
                self._db.execute("REPLACE INTO cameras VALUES (?, ?, ?, ?)", (name, *camera))
            else:
                self._db.execute("DELETE FROM cameras WHERE name = ?", (name,))
            self._log.append(events)
            return True, bool(config and camera and config != camera.config)

        made, drops_an_address = await self._run(job)
        if drops_an_address:
            await self._scrub()
        return made

    async def roll_call(self, worker: str, lease_s: float, live: bytes, gone: list[str]) -> Roll:
        def job() -> Roll:
            now, execute = time.time(), self._db.execute
            query = "SELECT count(*), coalesce(sum(stamp % 4294967291), 0) FROM cameras"
            count, edition = execute(query).fetchone()
            if count:  # an idle server leaves the disk alone
                execute("REPLACE INTO workers VALUES (?, ?, ?)", (worker, now + lease_s, live))
            self._db.executemany("DELETE FROM workers WHERE id = ?", zip(gone))
            return Roll(edition, dict(execute("SELECT id, until - ? FROM workers", (now,))))

        return await self._run(job)

    async def live(self) -> dict[str, bytes]:
        query = "SELECT id, live FROM workers WHERE until > ?"
        return await self._run(lambda: dict(self._db.execute(query, (time.time(),))), writes=False)

    async def totals(self, name: str, since: int, until: int) -> list[TotalsRow]:
        query = "SELECT start, part, body FROM totals WHERE camera = ? AND start >= ? AND start < ?"
        rows = await self._run(
            lambda: self._db.execute(query, (name, since, until)).fetchall(), writes=False
        )
        return list(map(TotalsRow._make, rows))

    async def erase_totals(self, name: str, before: int | None = None) -> None:
        query = "DELETE FROM totals WHERE camera = ? AND start < ?"
        await self._run(
            lambda: self._db.execute(query, (name, 2**62 if before is None else before))
        )

    async def send(self, worker: str, message: bytes) -> None:
        """Nobody receives it."""

    async def messages(self, worker: str) -> AsyncIterator[bytes]:
        yield await asyncio.Future[bytes]()
