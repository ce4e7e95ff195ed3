"""One frame as every stage of the tracker sees it, and the windows cut from it."""

from dataclasses import dataclass
from typing import NamedTuple

from tracker_core.arrays import Floats, Pixels
from tracker_core.clock import Tick
from tracker_core.imaging import Pyramid

# How high a followed face stands in its window.
WINDOW_FACE_PX = 28.0
# Motion says nothing across a longer gap than this.
LONGEST_STEP_S = 0.5


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    pyramid: Pyramid
    previous: Pyramid | None  # the last frame, if a face was followed in it
    colour: Pyramid | None  # BGR, only for a method that reads it
    width: int
    height: int
    time: float  # seconds; always increases
    elapsed: float  # since the last frame
    step_s: float  # `elapsed`, at most LONGEST_STEP_S
    cut: bool  # the picture has nothing to do with the last one
    tick: Tick


class Window(NamedTuple):
    """A square around one face, which serves all of its particles."""

    pixels: Floats  # standardised
    x: float  # of the centre, in the frame
    y: float
    step: float  # frame pixels between window pixels
    colour: Pixels | None = None
