"""`facetrack demo`: a clip made from the US Navy's public-domain portrait of Grace Hopper."""

import math
from collections.abc import Generator
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from matplotlib import cbook

from facetrack.cli.console import messages
from facetrack.cli.track import Targets, track_source
from facetrack.protocol import SessionOptions
from facetrack.video.sources import Source, SourceFrame
from tracker_core.arrays import Pixels

_FPS, _FRAMES, _SIZE = 30, 240, (640, 400)
_FACE_CENTRE = (262.0, 220.0)
_PILLAR = slice(450, 550)


def sample_frames() -> Generator[SourceFrame, None, None]:
    """The portrait sways, passes behind a pillar, leaves, and comes back on the other side."""
    portrait = cv2.imread(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    assert portrait is not None
    shades = np.linspace((70, 48, 36), (128, 104, 84), _SIZE[1]).astype(np.uint8)
    wall = np.repeat(shades[:, None], _SIZE[0], axis=1)
    for index in range(_FRAMES):
        seconds = index / _FPS
        x = float(np.interp(seconds, (0, 2, 4.8, 5.3, 5.301, 7), (200, 280, 820, 820, -180, 260)))
        sway = math.sin(2.2 * seconds)
        placing = cv2.getRotationMatrix2D(_FACE_CENTRE, 12 * sway, 0.5 + 0.04 * math.sin(seconds))
        placing[:, 2] += np.array((x, 160 + 10 * sway)) - _FACE_CENTRE
        image = cv2.warpAffine(
            portrait, placing, _SIZE, wall.copy(), borderMode=cv2.BORDER_TRANSPARENT
        )
        image[:, _PILLAR] = (150, 160, 168)
        yield SourceFrame(cast(Pixels, image), round(1000 * seconds, 3))


def demo(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    files = folder / "faces.jsonl", folder / "tracked.mp4", folder / "yaw.png"
    targets = Targets(output=files[0], render=files[1], plot=files[2])
    messages.print("The first run compiles the tracker, which takes about half a minute.")
    track_source(Source(sample_frames(), _FRAMES), SessionOptions(), targets, None)
    messages.print(f"Results: {', '.join(map(str, files))}")
