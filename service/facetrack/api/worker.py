"""What a worker runs besides its routes: its store, sessions, cameras and deliveries."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator

from facetrack.api.budget import Budget
from facetrack.api.context import Context
from facetrack.cameras.manager import Cameras
from facetrack.events import mqtt, webhook
from facetrack.events.delivery import Delivery
from facetrack.events.feed import Feed
from facetrack.logs import log_exception
from facetrack.sessions.manager import Sessions
from facetrack.sessions.pool import Pool
from facetrack.settings import Settings
from facetrack.stores.contract import Store
from facetrack.stores.envelope import Envelope
from facetrack.stores.memory import MemoryStore
from facetrack.stores.redis import RedisStore
from tracker_core.models import Models
from tracker_core.tracker import Tracker

_RESTART_S = 1.0


def open_store(settings: Settings) -> Store:
    url = settings.redis_url
    return RedisStore(url.get_secret_value().strip(), settings) if url else MemoryStore(settings)


def _deliveries(settings: Settings, feed: Feed) -> Iterator[Delivery]:
    if url := settings.webhook_url:
        connect = functools.partial(webhook.connect, url.get_secret_value(), settings.webhook_key)
        yield Delivery("webhook", connect, feed)
    if url := settings.mqtt_url:
        yield Delivery("mqtt", functools.partial(mqtt.connect, url.get_secret_value()), feed)


async def _keep_running(job: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await job()
        except Exception:
            log_exception("a background job failed, and starts again")
            await asyncio.sleep(_RESTART_S)


@contextlib.asynccontextmanager
async def running(settings: Settings, models: Models) -> AsyncIterator[Context]:
    def new_tracker(envelope: Envelope) -> Tracker:
        return Tracker(envelope.options.for_tracker(settings.max_remembered), models)

    store, pool = open_store(settings), Pool(settings.threads)
    sessions = Sessions(store, pool, new_tracker, settings)
    cameras, deliveries = Cameras(sessions, settings), _deliveries(settings, sessions.watch.feed)
    jobs = [sessions.run, cameras.run, *(delivery.run for delivery in deliveries)]
    tasks = [asyncio.create_task(_keep_running(job)) for job in jobs]
    stopping = asyncio.get_running_loop().create_future()
    yield Context(settings, sessions, cameras, Budget(settings.max_buffered_bytes), stopping)
    await cameras.close()
    await sessions.finish_saving()
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    pool.close()
    await store.close()
