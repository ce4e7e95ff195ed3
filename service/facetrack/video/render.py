"""Writing a video with faces marked, or blurred."""

import math
from collections import deque
from fractions import Fraction
from pathlib import Path

import av
import cv2

from facetrack.protocol import FrameError, Result
from facetrack.video.sources import SourceFrame
from tracker_core.arrays import Pixels
from tracker_core.results import Box, Face

# Frames wait this long to be written, so that a face is also blurred before it was confirmed.
_BLUR_LEAD_MS = 600
_BLUR_MARGIN = 0.25  # face heights on every side
_BLUR_GROWTH = 2.0  # more of them for each second back in time, since the face was moving
_BLUR_CELLS = 4  # across a face
_COLOURS = ((120, 220, 60), (255, 180, 70), (70, 190, 255), (220, 120, 255), (110, 110, 255))
_MILLISECOND = Fraction(1, 1000)


def blur(image: Pixels, box: Box, margin: float) -> None:
    pad = margin * box.height
    top, bottom = (max(round(y), 0) for y in (box.y - pad, box.y + box.height + pad))
    left, right = (max(round(x), 0) for x in (box.x - pad, box.x + box.width + pad))
    region = image[top:bottom, left:right]
    if region.size:
        size = region.shape[1], region.shape[0]
        cells = [math.ceil(_BLUR_CELLS * side / max(box.height, 1) / 1.5) for side in size]
        coarse = cv2.resize(region, cells, interpolation=cv2.INTER_AREA)
        region[:] = cv2.resize(coarse, size, interpolation=cv2.INTER_LINEAR)


def mark(image: Pixels, face: Face) -> None:
    box, colour = face.box, _COLOURS[(face.id - 1) % len(_COLOURS)]
    scale = max(min(image.shape[:2]) / 480, 0.6)
    line = max(round((2 if face.state == "tracked" else 1) * scale), 1)
    corner = round(box.x), round(box.y)
    cv2.rectangle(
        image, corner, (round(box.x + box.width), round(box.y + box.height)), colour, line
    )
    label = (
        f"{face.id}  {face.angles.yaw:+.0f}" if face.state == "tracked" else f"{face.id}  hidden"
    )
    font = cv2.FONT_HERSHEY_SIMPLEX, 0.55 * scale
    (width, height), pad = cv2.getTextSize(label, *font, 1)[0], round(3 * scale)
    left, bottom = max(corner[0], 0), max(corner[1], height + 2 * pad)
    cv2.rectangle(
        image, (left, bottom - height - 2 * pad), (left + width + 2 * pad, bottom), colour, -1
    )
    cv2.putText(image, label, (left + pad, bottom - pad), *font, (20, 20, 20), 1)
    yaw, pitch = math.radians(face.angles.yaw), math.radians(face.angles.pitch or 0)
    x, y, reach = box.x + box.width / 2, box.y + box.height / 2, 0.7 * box.height
    tip = round(x + reach * math.sin(yaw) * math.cos(pitch)), round(y - reach * math.sin(pitch))
    cv2.arrowedLine(image, (round(x), round(y)), tip, colour, line, cv2.LINE_AA, tipLength=0.25)


class VideoWriter:
    """H.264 in MP4, as browsers play it, with the source's own timing."""

    def __init__(self, path: Path, blurred: bool) -> None:
        path.write_bytes(b"")  # fail now, not after the first frames
        self._container = av.open(
            str(path.resolve()), "w", "mp4", options={"movflags": "+faststart"}
        )
        self._stream = self._container.add_stream("libx264", options={"preset": "veryfast"})
        self._stream.codec_context.pix_fmt = "yuv420p"
        self._stream.codec_context.time_base = _MILLISECOND
        self._blurred = blurred
        self._held: deque[tuple[Pixels, float]] = deque()
        self._last_ms = -1

    def add(self, frame: SourceFrame, answer: Result | FrameError) -> None:
        if frame.pixels is None or isinstance(answer, FrameError):
            return  # an untracked frame could show a face
        image, now = frame.pixels.copy(), frame.timestamp_ms
        new = {event.face_id for event in answer.events if event.type in ("appeared", "returned")}
        for face in answer.faces:
            if not self._blurred:
                mark(image, face)
                continue
            blur(image, face.box, _BLUR_MARGIN)
            for earlier, then in self._held if face.id in new else ():
                blur(
                    earlier, face.box, _BLUR_MARGIN + _BLUR_GROWTH * min(abs(now - then) / 1000, 1)
                )
        self._held.append((image, now))
        # At a low frame rate, confirming a face still takes a few frames.
        kept = 4 if self._blurred else 0
        while len(self._held) > kept and (not kept or abs(now - self._held[0][1]) > _BLUR_LEAD_MS):
            self._encode(*self._held.popleft())

    def _encode(self, image: Pixels, timestamp_ms: float) -> None:
        if self._last_ms < 0:  # the encoder needs even sides, and scales later frames to these
            codec = self._stream.codec_context
            codec.height, codec.width = (side + side % 2 for side in image.shape[:2])
        frame = av.VideoFrame.from_ndarray(image, format="bgr24")
        self._last_ms = max(round(timestamp_ms), self._last_ms + 1)
        frame.pts, frame.time_base = self._last_ms, _MILLISECOND
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        while self._held:
            self._encode(*self._held.popleft())
        if self._last_ms >= 0:
            self._container.mux(self._stream.encode(None))
        self._container.close()
