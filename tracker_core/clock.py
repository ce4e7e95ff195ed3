"""Stream time, which always moves forward whatever the frames' own timestamps do."""

import math

import msgspec

# Closer timestamps than this count as repeated.
_SHORTEST_STEP_S = 1e-4


class Clock(msgspec.Struct):
    now: float | None = None
    last_stamp: float | None = None

    def tick(self, stamp: float | None, usual_step_s: float) -> tuple[float, float]:
        """The next frame's stream time, and the seconds since the last."""
        if stamp is not None and not math.isfinite(stamp):
            raise ValueError(f"time is {stamp}; it must be a finite number of seconds")
        elapsed = usual_step_s
        if stamp is not None and self.last_stamp is not None:
            elapsed = (
                stamp - self.last_stamp if stamp > self.last_stamp + _SHORTEST_STEP_S else elapsed
            )
        self.now = (stamp or 0.0) if self.now is None else self.now + elapsed
        if stamp is not None:
            self.last_stamp = float(stamp)
        elif self.last_stamp is not None:
            self.last_stamp += elapsed
        return float(self.now), float(elapsed)
