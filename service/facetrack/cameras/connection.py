"""One connection to a camera: its video packets, and in plain words why there are no more."""

import contextlib
import errno
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

import av

from facetrack.cameras.addresses import CONFINEMENT, host_of
from facetrack.cameras.records import Config
from facetrack.settings import Settings
from facetrack.video.containers import ANY_METADATA, Access, network_options

# Frames say all that is needed, so FFmpeg need not study the stream before it gives the first.
_NO_STUDY = {"analyzeduration": "1", "fpsprobesize": "0", "allowed_media_types": "video"}
# A playlist or a file whose timestamps are this far from the clock goes on from where it is.
_BEHIND_S, _AHEAD_S = 1.0, 10.0
_NO_VIDEO = "no video: the address answers, but with something else, or leads where it may not"
_CAUSES: dict[type, str] = {
    ConnectionRefusedError: "refused: nothing listens at that host and port",
    ConnectionError: "closed: the camera ended the connection",
    EOFError: "closed: the camera ended the connection",
    av.error.HTTPUnauthorizedError: "wrong password: the camera refused the user name or password",
    av.error.HTTPForbiddenError: "forbidden: the camera does not allow this user",
    av.error.HTTPNotFoundError: "not found: the camera has no stream at that path",
    av.error.InvalidDataError: _NO_VIDEO,
    av.error.ProtocolNotFoundError: _NO_VIDEO,
}


class CameraFault(Exception):
    """Its message holds no part of the address."""


class Ended(CameraFault):
    """The connection broke off, and a new one may well work."""


def timed_out(seconds: float) -> CameraFault:
    return CameraFault(f"timed out: the camera sent no picture for {seconds:g} s")


def _is_unknown(url: str) -> bool:
    with contextlib.suppress(OSError, ValueError):
        return not socket.getaddrinfo(host_of(url), None)
    return True


def _cause(error: av.FFmpegError, url: str) -> str:
    if known := next((text for kind, text in _CAUSES.items() if isinstance(error, kind)), None):
        return known
    if error.errno == errno.EINVAL:
        return _NO_VIDEO
    if error.errno in (errno.EHOSTUNREACH, errno.ENETUNREACH):
        return "unreachable: there is no route to the camera"
    # FFmpeg has one code for all of the rest.
    if error.errno == errno.EIO and _is_unknown(url):
        return "unknown host: its name cannot be looked up"
    if error.errno == errno.EIO and url.startswith(("https:", "rtsps:")):
        return "TLS failed: if the camera's certificate is its own, set verify_tls to false"
    return f"failed: {error.strerror}"


class Connection:
    def __init__(self, config: Config, settings: Settings) -> None:
        self._url, self._timeout_s = config.url, settings.camera_timeout_s
        limits = {"max_pixels": str(settings.max_image_pixels)}
        options = network_options(config.url, Access(verify=config.verify_tls))
        self._heard_at = time.monotonic()
        try:
            self._container = av.open(
                config.url,
                options=options | CONFINEMENT | _NO_STUDY | limits,
                timeout=self._timeout_s,
                **ANY_METADATA,
            )
        except av.FFmpegError as error:
            raise self._fault(error) from None
        streams = self._container.streams.video
        if not streams or streams[0].codec_context is None:
            self.close()
            raise CameraFault(_NO_VIDEO)
        self.codec = streams[0].codec_context
        self.codec.thread_count, self.codec.options = 1, limits

    def _fault(self, error: av.FFmpegError | None) -> CameraFault:
        """FFmpeg reports some time-outs as the end of the stream."""
        is_overdue = time.monotonic() - self._heard_at >= self._timeout_s
        if is_overdue or isinstance(error, TimeoutError | av.error.ExitError):
            return timed_out(self._timeout_s)
        return Ended(_cause(error, self._url) if error else _CAUSES[EOFError])

    def packets(self, stopped: threading.Event) -> Iterator[Any]:
        """Until `stopped`, or a fault. What could be read faster than it plays is held back."""
        container, start, self._heard_at = self._container, 0.0, time.monotonic()
        is_paced = container.format.name == "hls" or bool(container.duration)
        try:
            for packet in container.demux():
                now = time.monotonic()
                if stopped.is_set():
                    return
                # After a time-out FFmpeg still gives the packet that it was holding back.
                if now - self._heard_at >= self._timeout_s:
                    break
                if packet.size and packet.stream is container.streams.video[0]:
                    if is_paced and packet.dts is not None:
                        due = float(packet.dts * packet.time_base)
                        start = start if -_BEHIND_S < start + due - now < _AHEAD_S else now - due
                        stopped.wait(start + due - now)
                    self._heard_at = time.monotonic()
                    yield packet
        except av.FFmpegError as error:
            raise self._fault(error) from None
        raise self._fault(None)

    def close(self) -> None:
        self._container.close()
