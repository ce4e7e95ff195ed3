"""The event log in the data folder, beside the ledgers of the sessions that are open.

Sessions end with their process. Servers may share the folder, so each holds a lock for as long as
it lives, and whichever finds a lock free ends the faces that its owner left.
"""

import contextlib
import secrets
import sqlite3
import time
from pathlib import Path
from typing import Literal

from facetrack.errors import Trimmed, Unavailable
from facetrack.events.journal import last_rows
from facetrack.events.log import Page, Row, position_at, read_row
from facetrack.protocol import LoggedEvent
from facetrack.settings import Settings
from facetrack.stores.contract import Commit
from facetrack.stores.sqlite_file import Database

_TRIM_BATCH = 2000


def _lock(path: Path) -> sqlite3.Connection:
    """SQLite's own file lock, which works on every platform and ends with its process."""
    lock = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error:
        lock.close()
        raise
    return lock


class SqliteLog:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._settings, self._owner = settings, secrets.token_hex(8)
        self._run, self._db, self._folder = database.run, database.connection, database.folder
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.execute(
                "INSERT OR IGNORE INTO log VALUES (1, :now, :now, 0)",
                {"now": position_at(time.time())},
            )
            self._end_abandoned()
            # Inside the transaction, so that no other server sees the file before it is locked.
            alive = _lock(lock_path := self._folder / f"{self._owner}.lock")
        database.resources.callback(lock_path.unlink, missing_ok=True)
        database.resources.callback(alive.close)

    def _bounds(self) -> tuple[int, int, int]:
        trimmed, last, length = self._db.execute("SELECT trimmed, last, length FROM log").fetchone()
        return trimmed, last, length

    def _write(self, session_id: str, ledger: bytes | None, events: list[Row]) -> None:
        if ledger is None:
            self._db.execute("DELETE FROM ledgers WHERE session = ?", (session_id,))
        else:
            values = session_id, self._owner, ledger
            self._db.execute("REPLACE INTO ledgers VALUES (?, ?, ?)", values)
        self.append(events)

    def append(self, events: list[Row]) -> None:
        """Within a transaction."""
        if events:
            first = max(self._bounds()[1] + 1, position_at(time.time()))
            rows = [(position, *row) for position, row in enumerate(events, first)]
            self._db.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
            grown = rows[-1][0], len(rows)
            self._db.execute("UPDATE log SET last = ?, length = length + ?", grown)

    def _end_abandoned(self) -> None:
        alive = []
        for path in self._folder.glob("*.lock"):
            try:
                _lock(path).close()
                path.unlink()
            except (OSError, sqlite3.Error):
                alive.append(path.stem)
        query = f"SELECT session, ledger FROM ledgers WHERE owner NOT IN ({'?,' * len(alive)} ?)"
        for session_id, ledger in self._db.execute(query, (*alive, self._owner)).fetchall():
            self._write(session_id, None, last_rows(session_id, ledger, time.time()))

    async def commit(self, session_id: str, commit: Commit) -> None:
        """Write its ledger, events and totals in one transaction."""

        def job() -> None:
            self._write(session_id, commit.ledger, commit.events)
            rows = [(commit.envelope.camera, *row) for row in commit.totals]
            self._db.executemany("REPLACE INTO totals VALUES (?, ?, ?, ?)", rows)

        await self._run(job)

    async def erase(self, session_id: str, events: list[Row]) -> None:
        """Log the events, and in the same transaction remove the session's ledger."""
        await self._run(lambda: self._write(session_id, None, events))

    async def end(self) -> int:
        return (await self._run(self._bounds, writes=False))[1]

    def _select(
        self,
        side: Literal["<", ">"],
        start: int,
        limit: int,
        session: str | None,
        camera: str | None,
    ) -> list[tuple[int, bytes]]:
        return self._db.execute(
            f"SELECT position, body FROM events WHERE position {side} :start"
            + (" AND session = :session" if session else "")
            + (" AND camera = :camera" if camera else "")
            + f" ORDER BY position {'DESC' if side == '<' else 'ASC'} LIMIT :limit",
            {"start": start, "session": session, "camera": camera, "limit": limit},
        ).fetchall()

    async def read(
        self, after: int | None, limit: int, session: str | None = None, camera: str | None = None
    ) -> Page:
        def job() -> Page:
            trimmed, last, _ = self._bounds()
            if after is not None and after < trimmed:
                raise Trimmed(trimmed)
            rows = self._select(">", after or 0, limit, session, camera)
            position = rows[-1][0] if len(rows) == limit else max(last, after or 0)
            return Page([read_row(*row) for row in rows], position)

        return await self._run(job, writes=False)

    async def read_back(
        self, before: int | None, limit: int, session: str | None = None, camera: str | None = None
    ) -> list[LoggedEvent]:
        def job() -> list[LoggedEvent]:
            rows = self._select("<", before or 2**62, limit, session, camera)
            return [read_row(*row) for row in rows]

        return await self._run(job, writes=False)

    async def lead(self, name: str, owner: str, position: int, lease_s: float) -> int | None:
        def job() -> int | None:
            now = time.time()
            query = "SELECT owner, until, position FROM deliveries WHERE name = ?"
            leader, until, noted = self._db.execute(query, (name,)).fetchone() or (owner, 0, 0)
            if leader != owner and until > now:
                return None
            furthest: int = max(noted, position)
            values = name, owner, now + lease_s, furthest
            self._db.execute("REPLACE INTO deliveries VALUES (?, ?, ?, ?)", values)
            return furthest

        return await self._run(job)

    def _trim(self) -> bool:
        """Whether there may be more to trim."""
        surplus = self._bounds()[2] - self._settings.max_events
        oldest_kept = position_at(time.time() - self._settings.event_age_s)
        query = "SELECT position FROM events ORDER BY position LIMIT ?"
        dropped: list[int] = []
        for (position,) in self._db.execute(query, (_TRIM_BATCH,)):
            if len(dropped) >= surplus and position >= oldest_kept:
                break
            dropped.append(position)
        if dropped:
            self._db.execute("DELETE FROM events WHERE position <= ?", (dropped[-1],))
            shrunk = dropped[-1], len(dropped)
            self._db.execute("UPDATE log SET trimmed = ?, length = length - ?", shrunk)
        return len(dropped) == _TRIM_BATCH

    async def tidy(self) -> None:
        await self._run(self._end_abandoned)
        while await self._run(self._trim):
            pass

    async def close(self, ledgers: dict[str, bytes]) -> None:
        """End the faces of this process's sessions, whose ledgers these are."""

        def job() -> None:
            for session_id, ledger in ledgers.items():
                self._write(session_id, None, last_rows(session_id, ledger, time.time()))

        with contextlib.suppress(Unavailable):
            await self._run(job)
