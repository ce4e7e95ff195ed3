"""Making sure that a cancelled task stops."""

import asyncio
import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def cancellable() -> Iterator[None]:
    """Raise a cancellation that came during the block, even if that swallowed it.

    On Python 3.11, `asyncio.wait_for` drops one that comes just as its result does. The Redis and
    MQTT clients use it.
    """
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError
