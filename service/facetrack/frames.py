"""A frame on its way from a client to a tracker, and the answer that it gets."""

import base64
from dataclasses import dataclass

from pydantic import ValidationError

from facetrack.decoding import Decoded, decode
from facetrack.errors import BadFrame
from facetrack.protocol import FrameError, FrameMessage, Result, Tag, explain
from facetrack.settings import Settings
from tracker_core.tracker import Tracker


@dataclass(slots=True)
class IncomingFrame:
    number: int
    image: bytes | str | BadFrame  # encoded; in base64; or already refused
    timestamp_ms: float | None
    tag: Tag


def check_tag(tag: Tag, settings: Settings) -> None:
    if (length := len(str(tag or ""))) > settings.max_tag_chars:
        message = f"tag is {length} characters; the limit is {settings.max_tag_chars}"
        raise BadFrame("bad_message", message)


def read_message(text: str, settings: Settings) -> FrameMessage:
    try:
        message = FrameMessage.model_validate_json(text)
    except ValidationError as error:
        raise BadFrame("bad_message", explain(error)) from None
    check_tag(message.tag, settings)
    return message


def too_many_bytes(count: int, settings: Settings) -> BadFrame:
    return BadFrame(
        "too_large", f"frame is {count:,} bytes; the limit is {settings.max_image_bytes:,}"
    )


def _image_bytes(image: bytes | str | BadFrame, settings: Settings) -> bytes:
    if isinstance(image, BadFrame):
        raise image
    if isinstance(image, str):
        try:
            image = base64.urlsafe_b64decode(image.rpartition(",")[2] + "==")
        except ValueError:
            raise BadFrame("bad_image", "image is neither base64 nor a base64 data URL") from None
    if len(image) > settings.max_image_bytes:
        raise too_many_bytes(len(image), settings)
    return image


def refuse(error: BadFrame, number: int | None = None, tag: Tag = None) -> FrameError:
    return FrameError(frame=number, tag=tag, code=error.code, message=str(error))


def track_pixels(
    tracker: Tracker, image: Decoded, number: int, timestamp_ms: float | None, tag: Tag
) -> Result:
    time = None if timestamp_ms is None else timestamp_ms / 1000
    found = tracker.update(image.pixels, time, image.size)
    return Result(
        frame=number,
        timestamp_ms=round(1000 * tracker.time, 1) if timestamp_ms is None else timestamp_ms,
        tag=tag,
        width=image.size[0],
        height=image.size[1],
        faces=found.faces,
        events=found.events,
        capped=found.capped,
    )


def answer(tracker: Tracker, frame: IncomingFrame, settings: Settings) -> Result | FrameError:
    try:
        image = decode(_image_bytes(frame.image, settings), tracker, settings.max_image_pixels)
    except BadFrame as error:
        return refuse(error, frame.number, frame.tag)
    return track_pixels(tracker, image, frame.number, frame.timestamp_ms, frame.tag)
