"""The threads that decode and track, off the event loop and first come first served."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Value = TypeVar("_Value")


class Pool:
    def __init__(self, threads: int) -> None:
        self._executor = ThreadPoolExecutor(threads, "tracking")
        self._waiting_since: dict[object, float] = {}

    async def run(self, job: Callable[[], _Value]) -> _Value:
        def start() -> _Value:
            self._waiting_since.pop(start, None)
            return job()

        self._waiting_since[start] = time.monotonic()
        try:
            return await asyncio.get_running_loop().run_in_executor(self._executor, start)
        finally:
            self._waiting_since.pop(start, None)

    def longest_wait_s(self) -> float:
        now = time.monotonic()
        return now - min(self._waiting_since.copy().values(), default=now)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)
