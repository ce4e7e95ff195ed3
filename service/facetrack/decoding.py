"""From an encoded image to the pixels that a tracker wants, and no more of them."""

import io
import math
from dataclasses import dataclass
from typing import NamedTuple, cast

import cv2
from numpy import frombuffer, uint8
from PIL import Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from facetrack.errors import BadFrame
from tracker_core.arrays import Pixels
from tracker_core.tracker import Tracker

# Pillow only reads headers here, and the pixel limit below is the one that applies.
Image.MAX_IMAGE_PIXELS = None
_JPEG = JpegImagePlugin.JpegImageFile
_FORMATS = tuple(
    str(kind.format) for kind in (_JPEG, PngImagePlugin.PngImageFile, WebPImagePlugin.WebPImageFile)
)
_GREY_FLAGS = {
    1: cv2.IMREAD_GRAYSCALE,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
# Pillow walks a header in Python, a piece at a time. A camera's has some tens of pieces.
_MAX_HEADER_READS = 20_000
# A frame is costly above either of these, each about 40 ms of work: pixels to decode, counting a
# baseline JPEG's as one each; and squares of the smallest face's size that fit into it.
_COSTLY_PIXELS, _COSTLY_SQUARES = 36_000_000, 4000
_PIXEL_COSTS = {"PNG": 12, "WEBP": 12}
_SCAN_MARKER = b"\xff\xda\x00"


class Decoded(NamedTuple):
    pixels: Pixels
    size: tuple[int, int]  # upright, before any reduction


@dataclass(frozen=True, slots=True)
class Encoded:
    """An image whose header is within the limits."""

    data: bytes
    format: str
    size: tuple[int, int]
    flags: int
    pixels: int  # that a tracker works on, and keeps a copy of
    is_costly: bool

    def decode(self) -> Decoded:
        try:
            pixels = cv2.imdecode(frombuffer(self.data, uint8), self.flags)
        except cv2.error:
            pixels = None
        if pixels is None:
            raise BadFrame("bad_image", f"the {self.format} data is cut short or damaged")
        width, height = self.size
        turned_by_exif = (pixels.shape[1] - pixels.shape[0]) * (width - height) < 0
        return Decoded(cast(Pixels, pixels), (height, width) if turned_by_exif else self.size)


class _HeaderFile(io.BytesIO):
    reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self.reads += 1
        if self.reads > _MAX_HEADER_READS:
            raise BadFrame("bad_image", "the image's header is in thousands of pieces")
        return io.BytesIO.read(self, size)


def _scans(header: JpegImagePlugin.JpegImageFile, data: bytes, header_end: int) -> int:
    """At most this many passes over the picture. A first scan that holds everything is the last."""
    length = 6 + 2 * header.layers
    holds_all_layers = _SCAN_MARKER + bytes((length, header.layers))
    if "progressive" not in header.info and data.startswith(
        holds_all_layers, header_end - length - 2
    ):
        return 1
    return 1 + data.count(_SCAN_MARKER, header_end)


def read_header(data: bytes, tracker: Tracker, max_pixels: int, max_scans: float) -> Encoded:
    if not data:
        raise BadFrame("bad_image", "the frame is empty")
    try:
        header = Image.open(file := _HeaderFile(data), formats=_FORMATS)
    except (OSError, ValueError):
        message = "the frame is not a JPEG, PNG or WebP image, or is cut short in its header"
        raise BadFrame("bad_image", message) from None
    width, height = header.size
    if (area := width * height) > max_pixels:
        raise BadFrame(
            "too_large", f"frame is {width}x{height} pixels; the limit is {max_pixels:,}"
        )
    kind, reduction = str(header.format), tracker.reduction(width, height)
    if isinstance(header, _JPEG):
        if (scans := _scans(header, data, file.tell())) > max_scans:
            raise BadFrame("too_large", f"the JPEG has {scans} scans; the limit is {max_scans}")
        # With several scans, all of the picture's coefficients are kept, whatever the reduction.
        flags, cost = _GREY_FLAGS[reduction], 1 if scans == 1 else scans + 4
    else:  # only JPEG gets cheaper to decode at a smaller size
        flags, cost = _GREY_FLAGS[1], _PIXEL_COSTS[kind]
    flags |= cv2.IMREAD_COLOR if tracker.uses_colour else 0
    squares = area / tracker.options.smallest_face_px(width, height) ** 2
    is_costly = area * cost > _COSTLY_PIXELS or squares > _COSTLY_SQUARES
    return Encoded(data, kind, header.size, flags, area // reduction**2, is_costly)


def decode(data: bytes, tracker: Tracker, max_pixels: int) -> Decoded:
    return read_header(data, tracker, max_pixels, math.inf).decode()
