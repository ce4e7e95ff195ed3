"""A frame on its way from a client to a tracker, and the answer that it gets."""

import base64
import string
import sys
from dataclasses import dataclass

from pydantic import ValidationError

from facetrack.decoding import Decoded, Encoded, read_header
from facetrack.errors import BadFrame
from facetrack.protocol import FrameError, FrameMessage, Result, Tag, explain
from facetrack.settings import Settings
from facetrack.video.pictures import Picture
from tracker_core.imaging import Pyramid
from tracker_core.tracker import Tracker

# A frame of more bytes than this is costly to open, whatever is in it.
_BULKY_BYTES = 4_000_000
# Base64 is decoded in pieces, between which other threads can run.
_BASE64_PIECE = 262_144
_FROM_URLSAFE = bytes.maketrans(b"-_", b"+/")
_NOT_BASE64 = bytes(set(range(256)) - set(f"{string.ascii_letters}{string.digits}+/-_".encode()))
# A message has three fields, and only its tag and a data URL hold commas of their own.
_SPARE_COMMAS = 16


@dataclass(slots=True)
class IncomingFrame:
    image: bytes | str | Picture | BadFrame  # encoded; in base64; decoded; or already refused
    timestamp_ms: float | None
    tag: Tag
    observed_s: float = 0.0  # what it adds to its camera's totals

    @property
    def size(self) -> int:
        """The memory that it takes."""
        return 0 if isinstance(self.image, BadFrame) else sys.getsizeof(self.image)

    @property
    def is_bulky(self) -> bool:
        return self.size > _BULKY_BYTES


@dataclass(frozen=True, slots=True)
class Unpacked:
    """A camera's picture, where an `Encoded` would stand."""

    picture: Picture
    tracker: Tracker
    is_costly = False  # until it has proved to be

    @property
    def pixels(self) -> int:
        height, width = self.picture.pixels.shape[:2]
        return int(width * height // self.tracker.reduction(width, height) ** 2)

    def decode(self) -> Decoded:
        height, width = self.picture.pixels.shape[:2]
        halvings = self.tracker.reduction(width, height).bit_length() - 1
        return Decoded(Pyramid(self.picture.pixels).level(halvings), (width, height))


Opened = Encoded | Unpacked


def check_tag(tag: Tag, settings: Settings) -> None:
    if (length := len(str(tag or ""))) > settings.max_tag_chars:
        message = f"tag is {length} characters; the limit is {settings.max_tag_chars}"
        raise BadFrame("bad_message", message)


def read_message(text: str, settings: Settings) -> FrameMessage:
    # Validation would build, and complain of, every one of a million fields.
    if (commas := text.count(",")) > settings.max_tag_chars + _SPARE_COMMAS:
        limit = f"it takes three, and a tag of up to {settings.max_tag_chars} characters"
        raise BadFrame("bad_message", f"the message seems to hold {commas + 1:,} values; {limit}")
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


def _from_base64(text: str) -> bytes:
    pieces, left = [], b""
    for start in range(text.rfind(",") + 1, len(text), _BASE64_PIECE):
        piece = text[start : start + _BASE64_PIECE].encode("ascii")
        digits = left + piece.translate(_FROM_URLSAFE, _NOT_BASE64)
        whole = len(digits) - len(digits) % 4
        pieces.append(base64.b64decode(digits[:whole]))
        left = digits[whole:]
    return b"".join([*pieces, base64.b64decode(left + b"==")])


def open_image(
    image: bytes | str | Picture | BadFrame, tracker: Tracker, settings: Settings
) -> Opened:
    if isinstance(image, Picture):
        return Unpacked(image, tracker)
    if isinstance(image, BadFrame):
        raise image
    if isinstance(image, str):
        try:
            image = _from_base64(image)
        except ValueError:
            raise BadFrame("bad_image", "image is neither base64 nor a base64 data URL") from None
    if len(image) > settings.max_image_bytes:
        raise too_many_bytes(len(image), settings)
    return read_header(image, tracker, settings.max_image_pixels, settings.max_jpeg_scans)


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
