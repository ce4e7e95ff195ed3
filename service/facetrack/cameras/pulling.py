"""A camera's newest picture, from a connection that is made again for ever.

One thread reads packets as they come, so no backlog can hide in a socket. Another decodes them,
and leaves out all that the newest picture does not depend on.
"""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import av

from facetrack.cameras.connection import CameraFault, Connection, Ended
from facetrack.cameras.records import Camera
from facetrack.cameras.stillness import Stillness
from facetrack.logs import log
from facetrack.settings import Settings
from facetrack.video.pictures import Orientation, Picture, orientation_of, picture_of

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.25, 5.0
# Some cameras send a keyframe only this many time-outs apart.
_KEYFRAME_TIMEOUTS = 6
# With this many packets waiting they are decoded, due or not. With the second, they are dropped.
_BATCH_PACKETS, _MAX_PACKETS = 100, 1000


class Shot(NamedTuple):
    image: bytes | Picture  # a JPEG is decoded with its tracking, at the size that that needs
    time: float  # of its arrival, by `time.monotonic`
    skipped: int  # pictures since the last shot
    frame: av.VideoFrame | None = None
    orientation: Orientation = Orientation()


class _Backlog:
    """The packets that are not yet decoded, none of them older than the last keyframe."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._packets: list[Any] = []
        self._arrived_at, self._count = 0.0, 0
        self._is_closed = False
        self.needs_keyframe = True

    def add(self, packet: Any, is_keyframe: bool) -> None:
        with self._changed:
            if is_keyframe or len(self._packets) >= _MAX_PACKETS:
                self._packets, self.needs_keyframe = [], not is_keyframe
            if not self.needs_keyframe:
                self._packets.append(packet)
                self._arrived_at, self._count = time.monotonic(), self._count + 1
                if len(self._packets) in (1, _BATCH_PACKETS):
                    self._changed.notify()

    def take(self, due: float) -> tuple[list[Any], float, int]:
        """The packets, when the last came, and how many have. None once it is closed and empty."""
        with self._changed:
            while (wait_s := due - time.monotonic()) > 0 and len(self._packets) < _BATCH_PACKETS:
                if self._is_closed and not self._packets:
                    break
                self._changed.wait(wait_s)
            self._changed.wait_for(lambda: self._packets or self._is_closed)
            packets, count, self._packets, self._count = self._packets, self._count, [], 0
            return packets, self._arrived_at, count

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()


class Pull:
    def __init__(
        self, camera: Camera, settings: Settings, tell: Callable[[Shot | CameraFault], None]
    ) -> None:
        """`tell` is called on other threads."""
        self._name, self._config, self._settings = camera.name, camera.config, settings
        self._tell, self._stopped = tell, threading.Event()
        self._colour = camera.options.method == "factorial"
        self._period_s = 1 / camera.config.max_fps if camera.config.max_fps else 0.0
        self._due, self._skipped = 0.0, 0
        self._rotation, self._orientation = 0, Orientation()
        self.stillness = Stillness()
        self.pictured_at = -math.inf  # when the last picture came, new or not
        threading.Thread(target=self._keep_connecting, name="camera", daemon=True).start()

    def stop(self) -> None:
        """The connection closes at its next packet or time-out."""
        self._stopped.set()

    def _keep_connecting(self) -> None:
        pause_s = 0.0
        while not self._stopped.wait(pause_s):
            began = time.monotonic()
            try:
                with contextlib.closing(Connection(self._config, self._settings)) as connection:
                    self._read(connection)
            except CameraFault as fault:
                if not isinstance(fault, Ended) or self.pictured_at < began:
                    self._tell(CameraFault(str(fault)))  # without the traceback and its packets
            except Exception as error:
                self._tell(self._unexpected(error))
            has_worked = self.pictured_at >= began
            pause_s = min(max(0 if has_worked else 2 * pause_s, _FIRST_PAUSE_S), _LONGEST_PAUSE_S)

    def _unexpected(self, error: Exception) -> CameraFault:
        """Only its kind, since its text can hold the address."""
        log("camera failed", logging.ERROR, camera=self._name, reason=type(error).__name__)
        return CameraFault(f"failed: {type(error).__name__}")

    def _read(self, connection: Connection) -> None:
        codec, backlog = connection.codec, _Backlog()
        is_jpeg = codec.name == "mjpeg"
        decoder = threading.Thread(
            target=self._keep_decoding, args=(codec, backlog), name="decoder", daemon=True
        )
        decoder.start()
        patience_s = self._settings.camera_timeout_s + self._period_s
        began = keyed_at = time.monotonic()
        try:
            for packet in connection.packets(self._stopped):
                now = time.monotonic()
                if backlog.needs_keyframe:
                    keyed_at = now
                    if now - max(began, self.pictured_at) > _KEYFRAME_TIMEOUTS * patience_s:
                        raise CameraFault("undecodable: the camera sends no keyframe")
                elif now - max(keyed_at, self.pictured_at) > patience_s:
                    raise self._undecodable(codec)
                backlog.add(packet, is_jpeg or packet.is_keyframe)
        finally:
            backlog.close()
            decoder.join()

    def _undecodable(self, codec: av.VideoCodecContext) -> CameraFault:
        limit = self._settings.max_image_pixels
        return CameraFault(f"undecodable: its {codec.name} is damaged, or over {limit:,} pixels")

    def _keep_decoding(self, codec: av.VideoCodecContext, backlog: _Backlog) -> None:
        try:
            while (taken := backlog.take(self._due))[0] and not self._stopped.is_set():
                self._decode(codec, *taken)
        except Exception as error:
            self._tell(self._unexpected(error))

    def _decode(
        self, codec: av.VideoCodecContext, packets: list[Any], arrived_at: float, count: int
    ) -> None:
        self._skipped += count
        now, shot = time.monotonic(), None
        if codec.name == "mjpeg":
            if self.stillness.is_new_jpeg(jpeg := bytes(packets[-1])):
                shot = Shot(jpeg, arrived_at, self._skipped - 1)
        elif (frame := _newest_frame(codec, packets)) is None or now < self._due:
            return
        else:
            if frame.rotation != self._rotation:
                self._rotation, self._orientation = frame.rotation, orientation_of(frame)
            picture = picture_of(frame, self._orientation, self._colour)
            if self.stillness.is_new(picture.pixels, packets[0].is_keyframe, arrived_at):
                shot = Shot(picture, arrived_at, self._skipped - 1, frame, self._orientation)
        self._due, self._skipped = max(self._due + self._period_s, now + self._period_s / 2), 0
        self.pictured_at = arrived_at
        if shot:
            self._tell(shot)


def _newest_frame(codec: av.VideoCodecContext, packets: list[Any]) -> av.VideoFrame | None:
    frames: list[av.VideoFrame] = []
    for packet in packets:
        codec.skip_frame = "DEFAULT" if packet is packets[-1] else "NONREF"
        with contextlib.suppress(av.FFmpegError):  # a damaged packet is skipped, as a player would
            frames += codec.decode(packet)
        del frames[:-1]
    return frames[0] if frames else None
