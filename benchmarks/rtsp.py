"""Stand-ins for network cameras: mediamtx on loopback, and clips sent to it in a loop."""

import contextlib
import itertools
import json
import threading
import time
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from tracker_core.arrays import Pixels

USER = "viewer"
_CONNECTING_S = 20


def mediamtx_command(folder: Path, port: int, password: str) -> list[str]:
    """Anyone on this machine may publish, and reading takes the password."""
    users = [
        {"user": "any", "permissions": [{"action": "publish"}]},
        {"user": USER, "pass": password, "permissions": [{"action": "read"}]},
    ]
    config = {
        **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "authInternalUsers": users,
        "paths": {"all_others": {}},
    }
    (path := folder / "mediamtx.yml").write_text(json.dumps(config))
    return ["mediamtx", str(path)]


def encode(
    path: Path, images: Iterable[Pixels], fps: int = 15, codec: str = "libx264", **options: str
) -> Path:
    """As a camera does: no B-frames, and by default a keyframe each second."""
    with av.open(str(path), "w") as container:
        stream: Any = container.add_stream(codec, fps, {"g": str(fps), "bf": "0", **options})
        encoder = stream.codec_context
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for index, image in enumerate(images):
            if not index:
                encoder.height, encoder.width = image.shape[:2]
            frame = av.VideoFrame.from_ndarray(image, format="bgr24")
            frame.pts, frame.time_base = index, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


class Publisher:
    """Sends a clip again and again, as it is. Frame n is due at `began_at` + n / `fps`."""

    def __init__(self, clip: Path, url: str, began_at: float | None = None) -> None:
        self._clip, self._url, self.began_at = clip, url, began_at or time.time()
        self._stopped, self._sending = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._send, daemon=True)
        self._thread.start()
        if not self._sending.wait(_CONNECTING_S):
            raise ConnectionError(f"cannot publish to {url}")

    def _send(self) -> None:
        with (
            contextlib.suppress(av.FFmpegError),
            av.open(str(self._clip)) as source,
            av.open(self._url, "w", format="rtsp", options={"rtsp_transport": "tcp"}) as sink,
        ):
            original = source.streams.video[0]
            stream, step = sink.add_stream_from_template(original), 1 / (original.base_rate or 1)
            packets = [(bytes(each), each.is_keyframe) for each in source.demux() if each.size]
            for number in itertools.count(int((time.time() - self.began_at) / step)):
                if self._stopped.wait(self.began_at + number * float(step) - time.time()):
                    return
                data, is_keyframe = packets[number % len(packets)]
                packet = av.Packet(data)
                packet.stream, packet.time_base = stream, Fraction(step)
                packet.pts, packet.dts, packet.is_keyframe = number, number, is_keyframe
                sink.mux(packet)
                self._sending.set()

    def close(self) -> None:
        self._stopped.set()
        self._thread.join()
