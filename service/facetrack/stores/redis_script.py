"""The connection to Redis. All is done by one script, whose parts are in the folder lua."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from importlib.resources import files
from typing import Any

import msgspec
from redis import RedisError, ResponseError
from redis.asyncio import BlockingConnectionPool, Redis
from redis.exceptions import OutOfMemoryError

from facetrack.cancellation import cancellable
from facetrack.errors import Unavailable

_TIMEOUT_S = 2.0
# A write that Redis comes to later than this is not made, which leaves time for its reply.
_DEADLINE_S = 1.5
_CONNECTIONS = 32
_PARTS = ("common", "log", "cameras", "sessions", "main")
_SHARED_KEYS = [
    f"facetrack:{name}"
    for name in (
        "sessions",
        "deleted",
        "events",
        "events:index",
        "log",
        "none",
        "cameras",
        "workers",
    )
]


def _unavailable(error: Exception) -> Unavailable:
    """Only the kind of fault: the text can name hosts and users."""
    return Unavailable(f"Redis is unavailable ({type(error).__name__})")


@contextlib.asynccontextmanager
async def _in_time() -> AsyncIterator[None]:
    async with asyncio.timeout(_TIMEOUT_S):
        with cancellable():
            yield


class RedisScript:
    def __init__(self, url: str) -> None:
        self._pool = BlockingConnectionPool.from_url(url, max_connections=_CONNECTIONS)
        self._redis = Redis.from_pool(self._pool)
        folder = files(__package__) / "lua"
        source = "\n".join((folder / f"{part}.lua").read_text() for part in _PARTS)
        self._script = self._redis.register_script(source)
        self.run_id, self.born = "", 0
        self._clock_offset = time.time() - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._clock_offset

    async def run(
        self,
        operation: str,
        session_id: str = "",
        *blobs: bytes,
        grows: bool = False,
        camera: str | None = None,
        **fields: Any,
    ) -> Any:
        """An operation that `grows` is refused when Redis is full, or comes to it too late."""
        key = f"facetrack:{{{session_id}}}"
        deadline = self.now() + _DEADLINE_S if grows and self.born else None
        fields |= {"operation": operation, "id": session_id, "grows": grows, "deadline": deadline}
        keys = [key, f"{key}:ledger", f"facetrack:totals:{camera or ''}", *_SHARED_KEYS]
        call = keys, [msgspec.json.encode(fields), *blobs]
        sent_at = time.monotonic()
        try:
            async with _in_time():
                clock, run_id, born, late, reply = await self._script(*call)
        except TimeoutError:
            raise Unavailable(f"Redis did not answer within {_TIMEOUT_S:g} s") from None
        except OutOfMemoryError:
            raise Unavailable("Redis is out of memory") from None
        except (RedisError, OSError) as error:
            if isinstance(error, ResponseError):
                # After a failover, only a new connection reaches the new primary.
                await self._pool.disconnect(inuse_connections=False)
            raise _unavailable(error) from error
        self.run_id, self.born = run_id.decode(), int(born)
        # Redis read its clock at some moment of the call. Move the estimate no more than that asks.
        then = int(clock[0]) + int(clock[1]) / 1e6
        self._clock_offset = min(max(self._clock_offset, then - time.monotonic()), then - sent_at)
        if late:
            raise Unavailable(f"Redis did not answer within {_DEADLINE_S:g} s")
        return reply

    async def publish(self, channel: str, message: bytes) -> None:
        try:
            async with _in_time():
                await self._redis.publish(channel, message)
        except (RedisError, OSError) as error:
            raise _unavailable(error) from error

    async def subscribe(self, channel: str) -> AsyncIterator[bytes]:
        """Ends when another Redis has taken over, which a quiet connection would never notice."""
        run_id = self.run_id
        try:
            async with self._redis.pubsub() as subscription:
                async with _in_time():
                    await subscription.subscribe(channel)
                while (run_id := run_id or self.run_id) == self.run_id:
                    with cancellable():
                        message = await subscription.get_message(True, _DEADLINE_S)
                    if message:
                        yield message["data"]
        except (RedisError, OSError) as error:
            raise _unavailable(error) from error

    async def rewrite_append_only_file(self) -> None:
        with contextlib.suppress(RedisError, OSError):  # a hosted Redis may keep this to itself
            async with _in_time():
                await self._redis.bgrewriteaof()

    async def close(self) -> None:
        await self._redis.aclose()
