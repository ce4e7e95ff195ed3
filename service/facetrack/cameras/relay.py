"""Results and previews, sent from the worker that runs a camera to any that is asked for them."""

import asyncio
import contextlib
import itertools
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

import msgspec

from facetrack.cameras.store import CameraStore
from facetrack.errors import Unavailable
from facetrack.protocol import Result

_Item = TypeVar("_Item")

# A camera's name and a width give its newest result and that frame as a JPEG.
MakePreview = Callable[[str, int | None], Awaitable[tuple[Result, bytes]]]

_WANTED_S = 3.0
_ANSWER_S = 3.0
_RETRY_S = 0.5
_WAITING_RESULTS, _WAITING_MESSAGES = 32, 256


class _Want(msgspec.Struct, tag=True):
    camera: str
    worker: str


class _Result(msgspec.Struct, tag=True):
    camera: str
    text: str


class _Ask(msgspec.Struct, tag=True):
    camera: str
    worker: str
    ticket: int
    max_width: int | None


class Preview(msgspec.Struct, tag=True):
    ticket: int = 0
    result: str = ""  # in JSON
    jpeg: bytes = b""
    refusal: str = ""


_Message = _Want | _Result | _Ask | Preview
_DECODER = msgspec.msgpack.Decoder(_Message)


def _offer(queue: asyncio.Queue[_Item], item: _Item) -> None:
    """Whoever is slow loses the oldest, and holds up nobody."""
    if queue.full():
        queue.get_nowait()
    queue.put_nowait(item)


class Relay:
    def __init__(self, store: CameraStore, worker: str, make_preview: MakePreview) -> None:
        self._store, self._worker, self._make_preview = store, worker, make_preview
        self._outbox: asyncio.Queue[tuple[str, _Message]] = asyncio.Queue(_WAITING_MESSAGES)
        self.watchers: dict[str, set[asyncio.Queue[str]]] = {}
        self._wanted_until: dict[str, dict[str, float]] = defaultdict(dict)
        self._tickets = itertools.count()
        self._asked: dict[int, asyncio.Future[Preview]] = {}
        self._answering: set[asyncio.Task[None]] = set()

    def _send(self, worker: str, message: _Message) -> None:
        if worker == self._worker:
            self._receive(message)
        elif worker:
            _offer(self._outbox, (worker, message))

    def _receive(self, message: _Message) -> None:
        match message:
            case _Want(camera, worker):
                self._wanted_until[camera][worker] = time.monotonic() + _WANTED_S
            case _Result(camera, text):
                for queue in self.watchers.get(camera, ()):
                    _offer(queue, text)
            case _Ask():
                self._answering.add(task := asyncio.create_task(self._answer(message)))
                task.add_done_callback(self._answering.discard)
            case Preview(ticket) if (asked := self._asked.get(ticket)) and not asked.done():
                asked.set_result(message)

    async def _answer(self, ask: _Ask) -> None:
        try:
            result, jpeg = await self._make_preview(ask.camera, ask.max_width)
            self._send(ask.worker, Preview(ask.ticket, result.model_dump_json(), jpeg))
        except Unavailable as refusal:
            self._send(ask.worker, Preview(ask.ticket, refusal=str(refusal)))

    def publish(self, camera: str, result: Result) -> None:
        """It costs nothing while nobody watches."""
        if not (wanted := self._wanted_until.get(camera)):
            return
        message = _Result(camera, result.model_dump_json())
        for worker, until in list(wanted.items()):
            if until > time.monotonic():
                self._send(worker, message)
            else:
                del wanted[worker]

    def want(self, camera: str, owner: str) -> None:
        """To be repeated for as long as the camera has watchers here."""
        self._send(owner, _Want(camera, self._worker))

    @contextlib.contextmanager
    def watch(self, camera: str, owner: str) -> Iterator[asyncio.Queue[str]]:
        queues = self.watchers.setdefault(camera, set())
        queues.add(queue := asyncio.Queue[str](_WAITING_RESULTS))
        self.want(camera, owner)
        try:
            yield queue
        finally:
            queues.remove(queue)
            if not queues:
                del self.watchers[camera]

    async def preview(self, camera: str, owner: str, max_width: int | None) -> Preview:
        ticket = next(self._tickets)
        asked = self._asked[ticket] = asyncio.get_running_loop().create_future()
        try:
            self._send(owner, _Ask(camera, self._worker, ticket, max_width))
            preview: Preview = await asyncio.wait_for(asked, _ANSWER_S)
        except TimeoutError:
            raise Unavailable("the server that runs the camera does not answer") from None
        finally:
            del self._asked[ticket]
        if preview.refusal:
            raise Unavailable(preview.refusal)
        return preview

    async def _keep_sending(self) -> None:
        while True:
            worker, message = await self._outbox.get()
            with contextlib.suppress(Unavailable):
                await self._store.send(worker, msgspec.msgpack.encode(message))

    async def _keep_receiving(self) -> None:
        while True:
            with contextlib.suppress(Unavailable):
                async for message in self._store.messages(self._worker):
                    with contextlib.suppress(msgspec.DecodeError):  # from another release
                        self._receive(_DECODER.decode(message))
            await asyncio.sleep(_RETRY_S)

    async def run(self) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_sending())
            tasks.create_task(self._keep_receiving())
