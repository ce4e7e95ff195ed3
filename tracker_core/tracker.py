"""The tracker of one video stream."""

import math
from collections.abc import Container, Mapping
from typing import cast

import cv2
import numpy as np

from tracker_core.appearance.mppca import Mppca
from tracker_core.arrays import Pixels
from tracker_core.clock import Clock
from tracker_core.frame import LONGEST_STEP_S, Frame
from tracker_core.identity import gallery
from tracker_core.identity.observing import observe
from tracker_core.identity.roster import Roster
from tracker_core.imaging import Pyramid
from tracker_core.models import Models, load_models
from tracker_core.options import TrackerOptions
from tracker_core.results import Face, FrameResult, Summary
from tracker_core.search.scanner import Scanner
from tracker_core.search.windows import look_around
from tracker_core.snapshot import Header, Snapshot, read_snapshot, take_snapshot
from tracker_core.stepping import Stepper

# An image may be reduced while the smallest face looked for stays this high.
_REDUCED_FACE_PX = 24
_SAME_SHAPE = 0.02
_NO_FACES = np.empty((0, 3))


def _check_image(image: object) -> None:
    if not isinstance(image, np.ndarray):
        raise ValueError(f"image is {type(image).__name__}; give an array of 8-bit pixels")
    shaped = image.size and image.ndim >= 2 and image.shape[2:] in ((), (3,))
    if image.dtype != np.uint8 or not shaped:
        raise ValueError(f"image is {image.dtype} {image.shape}; give 8-bit grey or BGR pixels")


class Tracker:
    """Finds, follows and recognises the faces in one stream. Use it from one thread at a time."""

    def __init__(self, options: TrackerOptions | None = None, models: Models | None = None) -> None:
        self.options = options or TrackerOptions()
        self._models = models or load_models()
        self._roster = Roster(self.options)
        self._stepper = Stepper(self.options, self._models, self._roster)
        self.follower = self._stepper.follower
        self._clock = Clock()
        self._size = (0, 0)
        self._scanner: Scanner | None = None
        self._pixel_size = 0
        self._previous: Pyramid | None = None

    @property
    def uses_colour(self) -> bool:
        """If not, a grey image does as well and is cheaper to decode."""
        return self.follower.method.uses_colour

    @property
    def time(self) -> float:
        """The last frame's stream time in seconds, which never goes back."""
        return self._clock.now or 0.0

    def reduction(self, width: int, height: int) -> int:
        """By how much (1, 2, 4 or 8) a frame of this size can be shrunk at no loss."""
        spare = self.options.smallest_face_px(width, height) / _REDUCED_FACE_PX
        return 1 << min(max(int(math.log2(spare)), 0), 3)

    def update(
        self, image: Pixels, time: float | None = None, full_size: tuple[int, int] | None = None
    ) -> FrameResult:
        """Track one frame: 8-bit grey or BGR, taken at `time` seconds or 1/fps after the last.

        If the image was shrunk by `reduction`, `full_size` is its width and height before.
        """
        scanner, frame = self._open(image, time, full_size)
        roster, generic = self._roster, self._models.generic
        if roster.tracks:
            roster.age(frame)
        hiders = roster.hiders(frame.time)
        windows, cells = look_around(generic, frame, roster.live(), hiders)
        cells += scanner.scan(generic, frame.pyramid, frame.step_s)
        if windows or any(map(len, cells)):
            observations = observe(self._models, frame, windows, cells, hiders)
            self._stepper.step(frame, windows, observations, scanner.background)
        self._previous = frame.pyramid.keep(self.reduction(*self._size)) if roster.live() else None
        return FrameResult(*roster.report(frame), self._stepper.capped)

    def _open(
        self, image: Pixels, time: float | None, full_size: tuple[int, int] | None
    ) -> tuple[Scanner, Frame]:
        _check_image(image)
        tick = self._clock.tick(time, 1 / self.options.fps)
        now, elapsed = tick.time, tick.elapsed_s
        width, height = size = full_size or (image.shape[1], image.shape[0])
        pixel_size = round(max(size) / max(image.shape[:2]))
        is_grey, colour = image.ndim == 2, None
        grey = image if is_grey else cast(Pixels, cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))
        if self.uses_colour:
            bgr = cast(Pixels, cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)) if is_grey else image
            colour = Pyramid(bgr, pixel_size)
        pyramid, step_s = Pyramid(grey, pixel_size), min(elapsed, LONGEST_STEP_S)
        if not self._scanner or (size, pixel_size) != (self._size, self._pixel_size):
            self._resize(width, height)
            self._pixel_size, self._previous = pixel_size, None
            self._scanner = Scanner(
                pyramid, width, height, self.options.smallest_face_px(width, height)
            )
        motions = [track.motion for track in self._roster.tracks if track.state != "lost"]
        faces = np.array([(m.x, m.y, m.height) for m in motions]) if motions else _NO_FACES
        cut = self._scanner.watch(pyramid, step_s, faces)
        frame = Frame(
            pyramid, self._previous, colour, width, height, now, elapsed, step_s, cut, tick
        )
        return self._scanner, frame

    def _resize(self, width: int, height: int) -> None:
        (old_width, old_height), self._size = self._size, (width, height)
        if not self._roster.tracks or (old_width, old_height) == self._size:
            return
        for track in self._roster.tracks:
            track.motion.rescale(width / old_width, height / old_height)
        if abs(width * old_height / (height * old_width) - 1) > _SAME_SHAPE:
            for track in self._roster.live():
                self._roster.lose(track)

    def faces(self) -> list[Face]:
        """The faces listed in the last frame."""
        return [track.face() for track in self._roster.live() if track.id]

    def summaries(self) -> list[Summary]:
        """Of every face that is listed or remembered."""
        return [track.attention.summary(track.id) for track in self._roster.tracks if track.id]

    def appearance(self, face_id: int) -> Pixels | None:
        """A picture of the MPPCA model that a listed or remembered face has learned."""
        for track in self._roster.tracks:
            if track.id == face_id > 0 and isinstance(track.learned.model, Mppca):
                return track.learned.model.picture()
        return None

    @property
    def next_id(self) -> int:
        return self._roster.next_id

    def snapshot(self, since: float | None = None, known: Container[str] = ()) -> Snapshot:
        """The state as named blobs.

        To save again cheaply, give the `time` and the names of the last save: the large blobs
        that have not changed since then come as None.
        """
        header = Header(self._models.embedder.fingerprint, self._clock, self._size, self.next_id)
        return take_snapshot(header, self._roster.tracks, since, known)

    def restore(self, blobs: Mapping[str, bytes], next_id: int = 1) -> list[str]:
        """Continue from a snapshot, with ids from at least `next_id`.

        A `next_id` beyond the snapshot's own means that later frames were tracked and lost.
        Returns a message for each part that was unreadable and has been left out.
        """
        header, tracks, problems = read_snapshot(blobs)
        self._scanner, self._roster.tracks = None, tracks
        self._roster.next_id = max(next_id, header.next_id if header else 1)
        if header:
            self._clock, self._size = header.clock, header.size
            for track in tracks if next_id > header.next_id else ():
                track.motion.steadiness = 0.0  # however it has changed or moved is no surprise
            if header.embedder != self._models.embedder.fingerprint:
                problems.append("galleries: they were made by other embedder weights")
                for track in tracks:
                    track.learned.gallery = gallery.EMPTY
        return problems
