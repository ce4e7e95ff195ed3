"""Following the log as it grows."""

import asyncio
import contextlib

from facetrack.events.log import EventLog, Page

_PAGE_EVENTS = 200


class Feed:
    """All of a worker's followers wait on one signal, so an idle one costs the store nothing."""

    def __init__(self, log: EventLog) -> None:
        self.log = log
        self._grown = asyncio.Event()

    def wake(self) -> None:
        self._grown.set()
        self._grown = asyncio.Event()

    async def next_page(
        self,
        after: int | None,
        wait_s: float,
        session: str | None = None,
        camera: str | None = None,
    ) -> Page:
        """If it is empty, it comes only once the log has grown or `wait_s` has passed."""
        grown = self._grown
        page = await self.log.read(after, _PAGE_EVENTS, session, camera)
        if not page.events:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await grown.wait()
        return page
