"""From an encoded image to the pixels that a tracker wants, and no more of them."""

import io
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


class Decoded(NamedTuple):
    pixels: Pixels
    size: tuple[int, int]  # upright, before any reduction


def decode(data: bytes, tracker: Tracker, max_pixels: int) -> Decoded:
    if not data:
        raise BadFrame("bad_image", "the frame is empty")
    try:
        header = Image.open(io.BytesIO(data), formats=_FORMATS)
    except (OSError, ValueError):
        message = "the frame is not a JPEG, PNG or WebP image, or is cut short in its header"
        raise BadFrame("bad_image", message) from None
    width, height = header.size
    if width * height > max_pixels:
        raise BadFrame(
            "too_large", f"frame is {width}x{height} pixels; the limit is {max_pixels:,}"
        )
    # Only JPEG gets cheaper to decode at a smaller size.
    reduction = tracker.reduction(width, height) if isinstance(header, _JPEG) else 1
    flags = _GREY_FLAGS[reduction] | (cv2.IMREAD_COLOR if tracker.uses_colour else 0)
    try:
        pixels = cv2.imdecode(frombuffer(data, uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise BadFrame("bad_image", f"the {header.format} data is cut short or damaged")
    turned_by_exif = (pixels.shape[1] - pixels.shape[0]) * (width - height) < 0
    return Decoded(cast(Pixels, pixels), (height, width) if turned_by_exif else (width, height))
