"""The threads that decode and track, off the event loop and first come first served."""

import asyncio
import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Value = TypeVar("_Value")

_COSTLY_NICENESS = 10


def _give_way() -> None:
    if sys.platform == "linux":  # elsewhere a priority belongs to the whole process
        with contextlib.suppress(OSError):
            thread = threading.get_native_id()
            niceness = os.getpriority(os.PRIO_PROCESS, thread) + _COSTLY_NICENESS
            os.setpriority(os.PRIO_PROCESS, thread, niceness)


class Pool:
    """Costly jobs have one thread to themselves, so they hold up only each other."""

    def __init__(self, threads: int) -> None:
        self._ordinary = ThreadPoolExecutor(threads, "tracking")
        self._costly = ThreadPoolExecutor(1, "costly", _give_way)
        self._waiting_since: dict[object, float] = {}

    async def run(self, job: Callable[[], _Value], costly: bool = False) -> _Value:
        def start() -> _Value:
            self._waiting_since.pop(job, None)
            return job()

        loop = asyncio.get_running_loop()
        if costly:
            return await loop.run_in_executor(self._costly, job)
        self._waiting_since[job] = time.monotonic()
        try:
            return await loop.run_in_executor(self._ordinary, start)
        finally:
            self._waiting_since.pop(job, None)

    def longest_wait_s(self) -> float:
        """Of the ordinary jobs that have not started."""
        now = time.monotonic()
        return now - min(self._waiting_since.copy().values(), default=now)

    def close(self) -> None:
        for executor in (self._ordinary, self._costly):
            executor.shutdown(wait=False, cancel_futures=True)
