"""Posting events, signed as the Standard Webhooks specification says."""

import asyncio
import base64
import contextlib
import hmac
import time
from collections.abc import AsyncIterator

import httpx

from facetrack.errors import Undelivered
from facetrack.events.delivery import Send
from facetrack.network import proxy_for, tls_context
from facetrack.protocol import LoggedEvent

_TIMEOUT_S = 15.0
_REPLY_BYTES = 65_536


def _headers(event: LoggedEvent, body: bytes, key: bytes | None) -> dict[str, str]:
    now = str(int(time.time()))
    headers = {"Content-Type": "application/json", "webhook-id": event.id, "webhook-timestamp": now}
    if key:
        signature = hmac.digest(key, f"{event.id}.{now}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
    return headers


@contextlib.asynccontextmanager
async def connect(url: str, key: bytes | None) -> AsyncIterator[Send]:
    async def send(event: LoggedEvent) -> None:
        body = event.model_dump_json().encode()
        request = http.stream("POST", url, content=body, headers=_headers(event, body, key))
        async with asyncio.timeout(_TIMEOUT_S), request as response:
            # Only a reply that has been read to its end leaves the connection fit for reuse.
            async for _ in response.aiter_raw():
                if response.num_bytes_downloaded > _REPLY_BYTES:
                    break
        if not response.is_success:
            raise Undelivered(f"the receiver answered {response.status_code}")

    roots = await asyncio.to_thread(tls_context)
    async with httpx.AsyncClient(
        verify=roots, proxy=proxy_for(url), trust_env=False, timeout=None
    ) as http:
        yield send
