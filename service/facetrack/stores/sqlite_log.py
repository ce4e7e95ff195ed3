"""The event log in the data folder, beside the ledgers of the sessions that are open.

Sessions end with their process. Servers may share the folder, so each holds a lock for as long as
it lives, and whichever finds a lock free ends the faces that its owner left.
"""

import asyncio
import contextlib
import logging
import secrets
import sqlite3
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from platformdirs import user_data_path

from facetrack.errors import Trimmed, Unavailable
from facetrack.events.journal import last_rows
from facetrack.events.log import Page, Row, position_at, read_row
from facetrack.logs import log
from facetrack.settings import Settings

_Value = TypeVar("_Value")

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS events (
    position INTEGER PRIMARY KEY, session TEXT NOT NULL, camera TEXT, body BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS events_by_session ON events (session);
CREATE INDEX IF NOT EXISTS events_by_camera ON events (camera) WHERE camera IS NOT NULL;
CREATE TABLE IF NOT EXISTS log (
    version INTEGER PRIMARY KEY, trimmed INTEGER NOT NULL, last INTEGER NOT NULL,
    length INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS ledgers (
    session TEXT PRIMARY KEY, owner TEXT NOT NULL, ledger BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS deliveries (
    name TEXT PRIMARY KEY, owner TEXT NOT NULL, until REAL NOT NULL, position INTEGER NOT NULL);
"""
_FILE_NAME = "facetrack.sqlite3"
_BUSY_S = 2.0
_TRIM_BATCH = 2000


def check_folder(folder: Path) -> None:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / _FILE_NAME).touch(0o600)
        with contextlib.closing(sqlite3.connect(folder / _FILE_NAME, timeout=_BUSY_S)) as database:
            database.executescript(_SCHEMA)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", error)
        raise ValueError(
            f"cannot keep events in {folder}: {cause}; set FACETRACK_DATA_DIR"
        ) from None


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
    def __init__(self, settings: Settings) -> None:
        self._settings, self._owner = settings, secrets.token_hex(8)
        self._thread = ThreadPoolExecutor(1, "event-log")
        self._resources = contextlib.ExitStack()
        folder = settings.data_dir or user_data_path("facetrack", appauthor=False)
        try:
            check_folder(folder)
        except ValueError as error:
            if settings.data_dir:
                raise
            log("events will not outlast this process", logging.ERROR, reason=str(error))
            folder = Path(self._resources.enter_context(tempfile.TemporaryDirectory()))
        self._folder, path = folder, folder / _FILE_NAME
        self._db = sqlite3.connect(
            path, timeout=_BUSY_S, isolation_level=None, check_same_thread=False
        )
        self._db.executescript(_SCHEMA)
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.execute(
                "INSERT OR IGNORE INTO log VALUES (1, :now, :now, 0)",
                {"now": position_at(time.time())},
            )
            self._end_abandoned()
            # Inside the transaction, so that no other server sees the file before it is locked.
            alive = _lock(lock_path := folder / f"{self._owner}.lock")
        self._resources.callback(lock_path.unlink, missing_ok=True)
        self._resources.callback(alive.close)
        self._resources.callback(self._db.close)

    async def _run(self, job: Callable[[], _Value], writes: bool = True) -> _Value:
        def transaction() -> _Value:
            try:
                with self._db:
                    self._db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                    return job()
            except sqlite3.Error as error:
                raise Unavailable(f"the event log is unavailable: {error}") from error

        return await asyncio.get_running_loop().run_in_executor(self._thread, transaction)

    def _bounds(self) -> tuple[int, int, int]:
        trimmed, last, length = self._db.execute("SELECT trimmed, last, length FROM log").fetchone()
        return trimmed, last, length

    def _write(self, session_id: str, ledger: bytes | None, events: list[Row]) -> None:
        if ledger is None:
            self._db.execute("DELETE FROM ledgers WHERE session = ?", (session_id,))
        else:
            values = session_id, self._owner, ledger
            self._db.execute("REPLACE INTO ledgers VALUES (?, ?, ?)", values)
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

    async def write(self, session_id: str, ledger: bytes | None, events: list[Row]) -> None:
        """Log the events, and in the same transaction replace or remove the session's ledger."""
        await self._run(lambda: self._write(session_id, ledger, events))

    async def end(self) -> int:
        return (await self._run(self._bounds, writes=False))[1]

    async def read(
        self, after: int | None, limit: int, session: str | None = None, camera: str | None = None
    ) -> Page:
        def job() -> Page:
            trimmed, last, _ = self._bounds()
            if after is not None and after < trimmed:
                raise Trimmed(trimmed)
            rows = self._db.execute(
                "SELECT position, body FROM events WHERE position > :after"
                + (" AND session = :session" if session else "")
                + (" AND camera = :camera" if camera else "")
                + " ORDER BY position LIMIT :limit",
                {"after": after or 0, "session": session, "camera": camera, "limit": limit},
            ).fetchall()
            position = rows[-1][0] if len(rows) == limit else max(last, after or 0)
            return Page([read_row(*row) for row in rows], position)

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

        with self._resources, self._thread, contextlib.suppress(Unavailable):
            await self._run(job)
