"""Sessions in Redis, shared by every worker and replica. The logic is in sessions.lua."""

import asyncio
import json
from importlib.resources import files
from typing import Any, cast

from redis import RedisError
from redis.asyncio import BlockingConnectionPool, Redis
from redis.exceptions import OutOfMemoryError

from facetrack.errors import Unavailable
from facetrack.settings import Settings
from facetrack.stores.contract import (
    ID_BLOCK,
    LEASE_S,
    Claim,
    Envelope,
    Outcome,
    Record,
    Write,
    WriterKind,
)

_TIMEOUT_S = 1.0
_CONNECTIONS = 32
_INDEX = "facetrack:sessions"


def _state(named: list[list[bytes]]) -> dict[str, bytes]:
    return {name.decode(): blob for name, blob in named}


class RedisStore:
    def __init__(self, url: str, settings: Settings) -> None:
        pool = BlockingConnectionPool.from_url(url, max_connections=_CONNECTIONS)
        self._redis = Redis.from_pool(pool)
        self._script = self._redis.register_script(
            (files(__package__) / "sessions.lua").read_text()
        )
        self._settings = settings

    async def _run(self, operation: str, session_id: str, *blobs: bytes, **fields: object) -> Any:
        key = f"facetrack:{{{session_id}}}"
        common = {"id": session_id, "ttl_s": self._settings.session_ttl_s, "lease_s": LEASE_S}
        request = json.dumps({"operation": operation, **common, **fields})
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                return await self._script([key, f"{key}:deleted", _INDEX], [request, *blobs])
        except TimeoutError:
            raise Unavailable(f"Redis did not answer within {_TIMEOUT_S:g} s") from None
        except OutOfMemoryError:
            raise Unavailable("Redis is out of memory") from None
        except (RedisError, OSError) as error:
            # Only the kind of fault: the text can name hosts and users.
            raise Unavailable(f"Redis is unavailable ({type(error).__name__})") from error

    async def create(self, session_id: str, envelope: Envelope) -> bool:
        limit, text = self._settings.max_sessions, envelope.model_dump_json()
        return bool(await self._run("create", session_id, envelope=text, max_sessions=limit))

    async def read(self, session_id: str, with_state: bool = False) -> Record | None:
        if not (reply := await self._run("read", session_id, with_state=with_state)):
            return None
        text, frames, writer, left_s, named = reply
        envelope = Envelope.model_validate_json(text)
        return Record(envelope, int(frames), writer.decode() or None, left_s, _state(named))

    async def list_ids(self) -> list[str]:
        return [session_id.decode() for session_id in await self._run("list", "")]

    async def claim(
        self, session_id: str, kind: WriterKind, nonce: str, known_revision: str, force: bool
    ) -> Claim | WriterKind | None:
        fields = {"kind": kind, "nonce": nonce, "known_revision": known_revision}
        reply = await self._run("claim", session_id, **fields, force=force, id_block=ID_BLOCK)
        if len(reply) < 2:
            return cast(WriterKind, reply[0].decode()) if reply else None
        epoch, revision, frames, next_id, named = reply
        state = None if named == 0 else _state(named)
        return Claim(epoch, nonce, revision.decode(), int(frames), next_id, state)

    async def write(self, session_id: str, write: Write) -> Outcome:
        reply = await self._run(
            "write",
            session_id,
            *(blob or b"" for blob in (write.state or {}).values()),
            names=None if write.state is None else list(write.state),
            epoch=write.claim.epoch,
            nonce=write.claim.nonce,
            kind=write.kind,
            envelope=write.envelope.model_dump_json() if write.base is None else None,
            # As text, because Lua's numbers are floats.
            frames=str(write.frames),
            next_id=str(write.safe_next_id),
            base=write.base,
            revision=write.revision,
            release=write.release,
        )
        return Outcome(reply.decode())

    async def delete(self, session_id: str) -> bool:
        return bool(await self._run("delete", session_id))

    async def check(self) -> None:
        await self._run("check", "readiness")

    async def close(self) -> None:
        await self._redis.aclose()
