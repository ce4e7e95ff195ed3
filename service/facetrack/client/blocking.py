"""The client for code without an event loop: `AsyncSession`, run on a thread."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal

from facetrack.client.calls import Frame, Image
from facetrack.client.session import DEFAULT_URL, IN_FLIGHT, AsyncSession, connect_async
from facetrack.protocol import FrameError, Result, SessionInfo, Tag


class Session:
    """`AsyncSession` for code without an event loop."""

    def __init__(self, portal: BlockingPortal, session: AsyncSession) -> None:
        self.created = session.created
        self._portal, self._session = portal, session

    def track(
        self, image: Image, timestamp_ms: float | None = None, tag: Tag = None
    ) -> Result | FrameError:
        return self._portal.call(self._session.track, image, timestamp_ms, tag)

    def stream(
        self, frames: "Iterable[Frame | Image]", in_flight: int = IN_FLIGHT
    ) -> Iterator[Result | FrameError]:
        answers = self._session.stream(frames, in_flight)

        async def following() -> Result | FrameError | None:
            return await anext(answers, None)

        try:
            yield from iter(lambda: self._portal.call(following), None)
        finally:
            with contextlib.suppress(RuntimeError):  # the session was left first
                self._portal.call(answers.aclose)

    def info(self) -> SessionInfo:
        return self._portal.call(self._session.info)


@contextlib.contextmanager
def connect(url: str = DEFAULT_URL, key: str | None = None, **details: Any) -> Iterator[Session]:
    """`connect_async` for code without an event loop."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(connect_async(url, key, **details)) as session,
    ):
        yield Session(portal, session)
