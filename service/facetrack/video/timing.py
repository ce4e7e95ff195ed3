"""When a player shows each frame of a container. docs/time.md states the rule."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

_Frame = TypeVar("_Frame")

# H.264 and HEVC move a frame by at most this many places.
REORDER_FRAMES = 16
# FFmpeg's own threshold for a join.
_LONGEST_UNJOINED_GAP_S = 10


class Joins:
    """Closes the jumps between recordings that were joined end to end."""

    def __init__(self, step_s: float) -> None:
        self._step_s = step_s
        self._last_s: float | None = None
        self._shift_s = 0.0

    def shift_s(self, decoded_at_s: float | None) -> float:
        """What to add to the times of the next packet."""
        if decoded_at_s is None:
            return self._shift_s
        if self._last_s is not None:
            gap_s = decoded_at_s - self._last_s
            if not 0 <= gap_s <= max(_LONGEST_UNJOINED_GAP_S, 2 * self._step_s):
                self._shift_s += self._step_s - gap_s
        self._last_s = decoded_at_s
        return self._shift_s


def in_order(
    frames: Iterable[tuple[_Frame, float | None]],
) -> Iterator[tuple[_Frame, float | None]]:
    """Deal the times out again, earliest first.

    A decoder gives frames in the order in which they are shown. AVI, and any file that was copied
    from a bare stream, stamps them in the order in which they are stored.
    """
    held: deque[tuple[_Frame, bool]] = deque()
    times: list[float] = []

    def release(down_to: int) -> Iterator[tuple[_Frame, float | None]]:
        while len(held) > down_to:
            frame, timed = held.popleft()
            yield frame, heapq.heappop(times) if timed else None

    for frame, seconds in frames:
        if seconds is not None:
            if (
                len(held) == REORDER_FRAMES and times and seconds < times[0]
            ):  # the clock was set back
                yield from release(0)
            heapq.heappush(times, seconds)
        held.append((frame, seconds is not None))
        yield from release(REORDER_FRAMES)
    yield from release(0)
