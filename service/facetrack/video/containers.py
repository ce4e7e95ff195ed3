"""A video file or stream, opened with FFmpeg."""

import errno
import itertools
import re
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

import av
from av.container import InputContainer
from av.format import Flags

from facetrack.network import CaFile, is_this_machine, roots_file
from facetrack.video.pictures import Orientation, orientation_of, shown_pixels
from facetrack.video.timing import Joins, in_order
from tracker_core.arrays import Pixels
from tracker_core.clock import Clock

DEFAULT_FPS = 30.0

Warn = Callable[[str], None]

# Before version 19, PyAV refuses a file whose title is not UTF-8 unless it is told otherwise.
ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
)
_SLOWEST_FPS, _FASTEST_FPS = 0.001, 1000
# Sound and picture may end this far apart from the length that their file declares.
_LENGTH_SLACK_S = 0.5
# A live playlist has a size too, and some MJPEG cameras make one up.
_SIZE_SAYS_NOTHING = {"hls", "dash", "mpjpeg"}
# A download that states no size is a recording if it ends this soon, or gets this far ahead.
_TRIAL_S, _TRIAL_LEAD_S, _TRIAL_BYTES = 2.0, 30.0, 64_000_000


class SourceError(ValueError):
    """Its message never holds a password."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Access:
    """How to reach a URL."""

    timeout_s: float = 10.0
    ca_file: CaFile = None
    verify: bool = True


def redact(address: str) -> str:
    """Cameras take passwords before the host, in the query and even in the path: keep the host."""
    scheme, _, rest = address.partition("://")
    authority = re.split("[/?#]", rest)[0]
    # With an @ further on, what looks like the host may be the start of a password.
    host = "..." if "@" in rest[len(authority) :] else authority.rpartition("@")[2]
    return f"{scheme}://{host}"


def network_options(url: str, access: Access) -> dict[str, str]:
    options = {"tls_verify": str(int(access.verify)), "ca_file": roots_file(access.ca_file)}
    if url.startswith("rtsp"):
        options["rtsp_transport"] = "tcp"
    authority = re.split("[/?#]", url.partition("://")[2])[0].rpartition("@")[2]
    if is_this_machine(re.sub(r":\d*$", "", authority).strip("[]")):
        options["http_proxy"] = "none"  # FFmpeg ignores a proxy that is not http://
    return options


def _open(address: str, label: str, access: Access | None) -> InputContainer:
    options = network_options(address, access) if access else {}
    timeout_s = access.timeout_s if access else None
    try:
        container: InputContainer = av.open(
            address, options=options, timeout=timeout_s, **ANY_METADATA
        )
    except av.FFmpegError as error:
        reason = "timed out" if isinstance(error, av.error.ExitError) else error.strerror
        if error.errno == errno.EIO and address.startswith(("https:", "rtsps:", "rtmps:")):
            reason = "TLS failed; if its certificate is a private one, give --ca-file or --insecure"
        raise SourceError(f"cannot open {label}: {reason}") from None
    if not container.streams.video:
        container.close()
        raise SourceError(f"{label} holds no video")
    return container


class Video:
    """The first video stream of a file, or with `access` of a URL. It can be read once."""

    def __init__(
        self, address: str, label: str, fps: float | None, access: Access | None = None
    ) -> None:
        self._container, self._label = _open(address, label, access), label
        self._stream = stream = self._container.streams.video[0]
        self._is_download = address.startswith(("http:", "https:"))
        self._format, flags = self._container.format.name, self._container.format.flags
        self._is_bare = bool(flags & Flags.no_timestamps.value)
        self._is_joinable = bool(flags & Flags.ts_discont.value)
        rate = (self._is_bare and fps) or float(stream.guessed_rate or 0) or fps or DEFAULT_FPS
        self.fps = min(max(rate, _SLOWEST_FPS), _FASTEST_FPS)
        self.count = stream.frames or None
        self._has_size = (self._container.size or 0) > 0
        self._packets = self._demux()
        self._failure: av.FFmpegError | None = None
        self._damaged, self._reached_s = 0, 0.0

    def _demux(self) -> Iterator[Any]:
        """A failure is kept until the frames before it have been given out."""
        try:
            yield from (packet for packet in self._container.demux() if packet.size)
        except av.FFmpegError as error:
            # FFmpeg takes the end of a download that stated no size for a failure.
            if self._has_size or not self._is_download or error.errno != errno.EIO:
                self._failure = error

    def is_recording(self) -> bool:
        """Whether a URL has an end, as a camera has not."""
        if self._container.duration:
            return True
        if not self._is_download or self._format in _SIZE_SAYS_NOTHING:
            return False
        return self._has_size or self._outruns_a_camera()

    def _outruns_a_camera(self) -> bool:
        deadline, packets, ahead = time.monotonic() + _TRIAL_S, self._packets, list[Any]()
        self._packets = itertools.chain(ahead, packets)
        frames = size = 0
        for packet in packets:
            ahead.append(packet)
            frames, size = frames + (packet.stream is self._stream), size + packet.size
            if time.monotonic() > deadline:
                return False
            if frames > _TRIAL_LEAD_S * self.fps or size > _TRIAL_BYTES:
                break
        return not self._failure

    def _video_packets(self) -> Iterator[Any]:
        """Also notes how far the file has come, and closes its joins."""
        joins, own_length = Joins(1 / self.fps), bool(self.count)
        for packet in self._packets:
            is_video = packet.stream is self._stream
            if packet.pts is not None and (is_video or not own_length):
                end = (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                self._reached_s = max(self._reached_s, end)
            if is_video and self._is_joinable and packet.pts is not None:
                unit_s = float(packet.time_base)
                shift_s = joins.shift_s(None if packet.dts is None else packet.dts * unit_s)
                packet.pts += round(shift_s / unit_s)
            if is_video:
                yield packet

    def _decoded(self) -> Iterator[tuple[av.VideoFrame, float | None]]:
        """Damaged packets are skipped, as a player would."""
        unit_s = float(self._stream.time_base or 0)
        for packet in itertools.chain(self._video_packets(), [None]):
            try:
                frames = self._stream.codec_context.decode(packet)
            except av.InvalidDataError:
                frames, self._damaged = [], self._damaged + 1
            except av.FFmpegError as error:
                self._failure = error
                return
            for frame in frames:
                yield frame, None if self._is_bare or frame.pts is None else frame.pts * unit_s

    def _declared_s(self) -> float:
        """0 for a format whose length FFmpeg only estimates."""
        stream = self._stream
        if self._is_bare or self._is_joinable:
            return 0.0
        if not self.count:
            return (self._container.duration or 0) / av.time_base
        # FFmpeg shortens the duration of an AVI file that was cut. Its time unit is one frame.
        units = self.count if self._format == "avi" else stream.duration
        return (units or 0) * float(stream.time_base or 0)

    def frames(
        self, colour: bool, warn: Warn, live: bool = False
    ) -> Generator[tuple[Pixels, float], None, None]:
        """Each picture and its seconds since the first. Only a `live` one holds none back."""
        codec, decoded = self._stream.codec_context, self._decoded()
        if not live:
            codec.thread_type = "AUTO"
            decoded = in_order(decoded) if codec.has_b_frames else decoded
        declared_s, clock, origin = self._declared_s(), Clock(), None
        rotation, orientation = None, Orientation()
        with self._container:
            for frame, stamp in decoded:
                seconds = clock.tick(stamp, 1 / self.fps).time
                origin = seconds if origin is None else origin
                if frame.rotation != rotation:
                    rotation, orientation = frame.rotation, orientation_of(frame)
                yield shown_pixels(frame, orientation, colour), seconds - origin
        if origin is None and self._is_download and "mp4" in self._format:
            reason = (
                "it is damaged, or its index comes last and its server cannot send a part of a file"
            )
            raise SourceError(f"cannot read {self._label}: {reason}; download it first")
        if self._failure:
            raise SourceError(f"cannot read {self._label}: {self._failure.strerror}")
        if origin is None:
            raise SourceError(f"{self._label} has no readable frame")
        if self._reached_s < declared_s - _LENGTH_SLACK_S - 1 / self.fps:
            lengths = f"{self._reached_s:.1f} s of {declared_s:.1f}"
            warn(f"{self._label} ends after {lengths}: is it cut short?")
        if self._damaged:
            warn(f"{self._label}: skipped {self._damaged} damaged packets")
