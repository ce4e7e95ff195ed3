"""Reading a live source on its own thread, so that stale frames are dropped and not queued."""

import contextlib
import queue
import threading
from collections.abc import Callable, Generator, Iterator
from typing import TypeVar

_Frame = TypeVar("_Frame")
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 5.0
_POLL_S = 0.1

# Set to end every live source, even one that is waiting for a camera to come back.
interrupted = threading.Event()


def follow_live(
    connect: Callable[[], Iterator[_Frame]], label: str, warn: Callable[[str], None]
) -> Generator[_Frame, None, None]:
    """The newest frame each time. Once a frame has come, a source that fails is opened again."""
    newest: queue.Queue[_Frame | Exception] = queue.Queue(1)
    finished = threading.Event()

    def offer(item: _Frame | Exception) -> None:
        with contextlib.suppress(queue.Empty):
            newest.get_nowait()
        newest.put(item)

    def read() -> None:
        pause_s = None
        while not finished.is_set():
            failure: Exception = ValueError(f"{label} sent no more frames")
            try:
                for frame in connect():
                    if finished.is_set():
                        return
                    offer(frame)
                    pause_s = _FIRST_PAUSE_S
            except Exception as error:
                failure = error
            if pause_s is None:
                return offer(failure)
            if pause_s == _FIRST_PAUSE_S:
                warn(f"{failure}; reconnecting")
            finished.wait(pause_s)
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        while not interrupted.is_set():
            with contextlib.suppress(queue.Empty):
                item = newest.get(timeout=_POLL_S)
                if isinstance(item, Exception):
                    raise item
                yield item
    finally:
        finished.set()
        reader.join(_FIRST_PAUSE_S)  # lets it close the source, unless that is stalled
