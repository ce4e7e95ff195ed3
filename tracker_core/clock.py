"""Stream time, which moves forward whatever the frames' timestamps do: see docs/time.md."""

import math
from typing import NamedTuple

import msgspec

# Closer timestamps than this count as repeated.
_SHORTEST_STEP_S = 1e-4
# Timestamps may be late or out of order by this long, or by this many usual steps.
_SLACK_S, _SLACK_STEPS = 1.001, 3.5
# No stream waits a year for its next frame: the timestamps are those of another clock.
_LONGEST_STALL_S = 365 * 86_400
# This many stalls in a row are the stream's pace, if they are no longer than this.
_STALLS_IN_A_PACE, _SLOWEST_PACE_S = 3, 10.0
_PACE_MEMORY_FRAMES = 4
# Stream time that is ahead of the timestamps creeps at this share of the pace until they catch
# up, unless it is this far ahead.
_CREEP, _LONGEST_LEAD_S = 0.1, 4.0


class Tick(NamedTuple):
    """When one frame was taken. All are seconds."""

    time: float  # stream time
    elapsed_s: float  # since the last frame; always positive
    watched_s: float  # what a face that stayed in view gains: no part of a stall
    usual_s: float  # the stream's step between frames


class Clock(msgspec.Struct):
    now: float | None = None
    last_stamp: float | None = None  # the highest since the timestamps' clock was last changed
    offset_s: float | None = None  # stream time less timestamp
    former_offset_s: float | None = None  # of the clock before, to which they may return
    pace_s: float | None = None  # the usual step, once timestamps have shown it
    repeats: int = 0  # frames since `last_stamp` rose
    stalls_s: tuple[float, ...] = ()  # those in a row, up to the last frame
    guessed: int = 0  # steps counted as usual ones, until the pace is measured again

    def __post_init__(self) -> None:
        if self.offset_s is None and self.now is not None and self.last_stamp is not None:
            self.offset_s = self.now - self.last_stamp  # format version 1 stored none

    def tick(self, stamp: float | None, stated_step_s: float) -> Tick:
        """Time the next frame. `stated_step_s` is 1/fps."""
        if stamp is not None and not math.isfinite(stamp):
            raise ValueError(f"time is {stamp}; it must be a finite number of seconds")
        if self.now is None:
            self.now = float(stamp or 0)
            if stamp is not None:
                self.last_stamp, self.offset_s = self.now, 0.0
            return Tick(self.now, stated_step_s, stated_step_s, stated_step_s)
        if stamp is None:
            self.repeats += 1
            elapsed = watched = usual = stated_step_s
        else:
            usual = self.pace_s or stated_step_s
            elapsed, watched = self._step_to(float(stamp), self.now, usual, stated_step_s)
        self.now += elapsed
        return Tick(self.now, elapsed, watched, usual)

    def _step_to(
        self, stamp: float, now: float, usual: float, stated: float
    ) -> tuple[float, float]:
        """The seconds that have elapsed, and those that were watched."""
        if self.last_stamp is None or self.offset_s is None:
            return self._change_clock(stamp, now + usual - stamp, usual)
        rise, slack = stamp - self.last_stamp, max(_SLACK_S, _SLACK_STEPS * usual)
        due = stamp + self.offset_s - now
        if rise < -slack or due > slack:
            former = self.former_offset_s
            if former is not None and abs(stamp + former - now - usual) <= slack:
                return self._change_clock(stamp, former, usual)
            if not 0 < rise < _LONGEST_STALL_S:
                return self._change_clock(stamp, now + usual - stamp, usual)
        self.last_stamp = max(stamp, self.last_stamp)
        if rise <= _SHORTEST_STEP_S:
            self.repeats += 1
            # Frames that share a second may come faster than they did.
            within_slack = min(self.repeats, int(_SLACK_S / usual) - 1) * usual
            guess_s = max(within_slack, self.repeats * min(usual, stated))
            due = self.last_stamp + self.offset_s + guess_s - now
            return (max(due, _CREEP * min(usual, stated)),) * 2
        frames, self.repeats = self.repeats + 1, 0
        elapsed = max(due, _CREEP * min(usual, rise / frames))
        if due < -_LONGEST_LEAD_S:
            self.offset_s += elapsed - due
        if not self._measure_pace(rise / frames, frames, usual, stalled=due > slack):
            return elapsed, min(elapsed, usual)
        arrears, self.guessed = self.guessed * max((self.pace_s or usual) - usual, 0), 0
        return elapsed, elapsed + arrears

    def _change_clock(self, stamp: float, offset_s: float, usual: float) -> tuple[float, float]:
        self.last_stamp, self.repeats = stamp, 0
        self.offset_s, self.former_offset_s = offset_s, self.offset_s
        return usual, usual

    def _measure_pace(self, step_s: float, frames: int, usual: float, stalled: bool) -> bool:
        """Learn from `frames` steps of this mean length. False if they say nothing of the pace."""
        begins_a_run = self.stalls_s or (self.pace_s is None and not self.guessed)
        if stalled:
            self.stalls_s = (*self.stalls_s, step_s)[-_STALLS_IN_A_PACE:]
            # A stream that has shown no other pace needs one fewer.
            too_few = len(self.stalls_s) < _STALLS_IN_A_PACE - (self.pace_s is None)
            if too_few or max(self.stalls_s) > _SLOWEST_PACE_S:
                self.guessed = len(self.stalls_s)
                return False
            self.pace_s = min(self.stalls_s)
        elif frames > 1 and step_s > usual and begins_a_run:
            # Timestamps in whole seconds may have begun late in the first.
            self.stalls_s, self.guessed = (), frames
            return False
        elif self.pace_s is not None:
            self.pace_s += (step_s - self.pace_s) * min(frames / _PACE_MEMORY_FRAMES, 1)
        else:
            self.pace_s = step_s
        self.stalls_s = ()
        return True
