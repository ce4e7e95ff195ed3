"""The SQLite file in the data folder, which holds all that outlasts a server with no Redis."""

import asyncio
import contextlib
import logging
import sqlite3
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from platformdirs import user_data_path

from facetrack.errors import Unavailable
from facetrack.logs import log
from facetrack.settings import Settings

_Value = TypeVar("_Value")

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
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
CREATE TABLE IF NOT EXISTS cameras (
    name TEXT PRIMARY KEY, stamp INTEGER NOT NULL, config BLOB NOT NULL, state BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS workers (id TEXT PRIMARY KEY, until REAL NOT NULL, live BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS totals (
    camera TEXT NOT NULL, start INTEGER NOT NULL, part TEXT NOT NULL, body BLOB NOT NULL,
    PRIMARY KEY (camera, start, part)) WITHOUT ROWID;
"""
_FILE_NAME = "facetrack.sqlite3"
_BUSY_S = 2.0


def check_folder(folder: Path) -> None:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / _FILE_NAME).touch(0o600)
        with contextlib.closing(sqlite3.connect(folder / _FILE_NAME, timeout=_BUSY_S)) as database:
            database.executescript(_SCHEMA)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", error)
        raise ValueError(
            f"cannot keep cameras and events in {folder}: {cause}; set FACETRACK_DATA_DIR"
        ) from None


class Database:
    def __init__(self, settings: Settings) -> None:
        self.resources = contextlib.ExitStack()
        folder = settings.data_dir or user_data_path("facetrack", appauthor=False)
        try:
            check_folder(folder)
        except ValueError as error:
            if settings.data_dir:
                raise
            log(
                "cameras and events will not outlast this process", logging.ERROR, reason=str(error)
            )
            folder = Path(self.resources.enter_context(tempfile.TemporaryDirectory()))
        self.folder = folder
        self.connection = sqlite3.connect(
            folder / _FILE_NAME, timeout=_BUSY_S, isolation_level=None, check_same_thread=False
        )
        self.resources.callback(self.connection.close)
        self.connection.executescript(_SCHEMA)
        self._thread = self.resources.enter_context(ThreadPoolExecutor(1, "database"))

    async def run(self, job: Callable[[], _Value], writes: bool = True) -> _Value:
        """In one transaction, on the one thread that uses the connection."""

        def transaction() -> _Value:
            try:
                with self.connection:
                    self.connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                    return job()
            except sqlite3.Error as error:
                raise Unavailable(f"the data folder is unavailable: {error}") from error

        return await asyncio.get_running_loop().run_in_executor(self._thread, transaction)

    async def scrub(self) -> None:
        """Empty the write-ahead log, which still holds what has been overwritten."""
        with contextlib.suppress(sqlite3.Error):
            await asyncio.get_running_loop().run_in_executor(
                self._thread, self.connection.executescript, "PRAGMA wal_checkpoint(TRUNCATE)"
            )

    def close(self) -> None:
        self.resources.close()
