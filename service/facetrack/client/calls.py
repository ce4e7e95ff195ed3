"""Frames that wait for their answers, and which answer is whose."""

import asyncio
from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from facetrack.protocol import FrameError, FrameMessage, Result, Tag
from tracker_core.results import Ended, Event

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Image: TypeAlias = "bytes | NDArray[np.uint8]"

_JPEG_QUALITY = 90


class Dropped(FrameError):
    """Under `delivery="latest"`, the answer to a frame that a newer one replaced."""

    code: Literal["dropped"] = "dropped"  # type: ignore[assignment]
    message: str = "a newer frame replaced this one"


def _encode(image: Image) -> bytes:
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if not hasattr(image, "dtype"):
        raise ValueError(f"image is {type(image).__name__}; give encoded bytes or an array")
    if image.dtype != "uint8" or not image.size:
        raise ValueError(f"image is {image.dtype} {image.shape}; give 8-bit grey or BGR")
    if image.ndim == 1 or image.shape[1:] == (1,):  # as cv2.imencode returns it
        return image.tobytes()
    try:
        import cv2
    except ModuleNotFoundError:
        raise ValueError("install OpenCV to send arrays, or give encoded bytes") from None
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1].tobytes()


@dataclass(frozen=True, slots=True)
class Frame:
    image: Image  # encoded, or a grey or BGR array
    timestamp_ms: float | None = None
    tag: Tag = None

    def messages(self) -> list[str | bytes]:
        if self.timestamp_ms is None and self.tag is None:
            return [_encode(self.image)]
        label = FrameMessage(timestamp_ms=self.timestamp_ms, tag=self.tag)
        return [label.model_dump_json(exclude_none=True), _encode(self.image)]


@dataclass(slots=True, eq=False)
class Call:
    messages: list[str | bytes]
    tag: Tag
    answer: asyncio.Future[Result | FrameError]


class Calls:
    """A session's calls in order. The events of one that is given up go to the next result."""

    def __init__(self) -> None:
        self.unsent: deque[Call] = deque()
        self._sent: deque[Call] = deque()
        self._unheard: list[Event | Ended] = []

    def add(self, frame: Frame) -> Call:
        call = Call(frame.messages(), frame.tag, asyncio.get_running_loop().create_future())
        # One failure fails every frame in flight, and the caller hears of it only once.
        call.answer.add_done_callback(lambda done: done.cancelled() or done.exception())
        self.unsent.append(call)
        return call

    def send_next(self) -> list[str | bytes]:
        self._sent.append(self.unsent.popleft())
        return self._sent[-1].messages

    def send_again(self) -> None:
        self.unsent.extendleft(reversed(self._sent))
        self._sent.clear()

    def settle(self, answer: Result | FrameError) -> None:
        """An answer is to the oldest frame that it does not count as dropped."""
        if answer.frame is None:  # to a label; its image is still to be answered
            return
        for number in range(answer.frame - answer.dropped, answer.frame + 1):
            call = self._sent.popleft()
            own = answer if number == answer.frame else Dropped(frame=number, tag=call.tag)
            if call.answer.cancelled():
                self._keep_events(own)
            else:
                call.answer.set_result(own)

    def fail(self, error: Exception) -> None:
        self.send_again()
        while self.unsent:
            if not (answer := self.unsent.popleft().answer).done():
                answer.set_exception(error)

    async def collect(self, call: Call) -> Result | FrameError:
        try:
            answer = await call.answer
        except asyncio.CancelledError:
            self.give_up(call)
            raise
        if isinstance(answer, Result) and self._unheard:
            answer.events, self._unheard = self._unheard + answer.events, []
        return answer

    def give_up(self, call: Call) -> None:
        answer = call.answer
        if not (answer.cancel() or answer.cancelled() or answer.exception()):
            self._keep_events(answer.result())

    def _keep_events(self, answer: Result | FrameError) -> None:
        if isinstance(answer, Result):
            self._unheard += answer.events
