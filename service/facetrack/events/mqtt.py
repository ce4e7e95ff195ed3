"""Publishing events to an MQTT broker."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from urllib.parse import unquote, urlsplit

import aiomqtt

from facetrack.cancellation import cancellable
from facetrack.errors import Undelivered
from facetrack.events.delivery import Send
from facetrack.network import tls_context
from facetrack.protocol import LoggedEvent

_TIMEOUT_S = 5.0


@contextlib.asynccontextmanager
async def connect(url: str) -> AsyncIterator[Send]:
    async def send(event: LoggedEvent) -> None:
        topic = f"facetrack/{event.camera or event.session}/{event.type}"
        with cancellable():
            await client.publish(topic, event.model_dump_json(), qos=1)

    address = urlsplit(url)
    secure = address.scheme == "mqtts"
    client = aiomqtt.Client(
        address.hostname or "",
        address.port or (8883 if secure else 1883),
        username=address.username and unquote(address.username),
        password=address.password and unquote(address.password),
        tls_context=await asyncio.to_thread(tls_context) if secure else None,
        timeout=_TIMEOUT_S,
    )
    try:
        # Leaving waits too, and a failure there must not hide that the task was cancelled.
        with cancellable():
            async with contextlib.AsyncExitStack() as stack:
                with cancellable():
                    await stack.enter_async_context(client)
                yield send
    except aiomqtt.MqttError as error:
        raise Undelivered(f"the broker did not take it: {error}") from None
