"""What one session adds to its camera's totals, by quarter of an hour. No I/O.

A `Tally` is part of the session's ledger, so it is stored in one write with the events that it
counts. It gives the store whole sums and never increments, so a write may be made twice.
"""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from tracker_core.results import Summary

# Every time zone's hours begin on one of these.
QUARTER_S = 900

# Whole numbers, named `observed_ms`, `visits`, `in_view_ms` and `facing_ms`, and `zone_visits:NAME`
# and `zone_ms:NAME` for each zone, and likewise for each target.
Counts = dict[str, int]


class Quarter(msgspec.Struct, kw_only=True):
    """A stored format. The totals of a quarter of an hour are the sum of its parts."""

    version: int = 1
    part: str
    counts: Counts = {}


class TotalsRow(NamedTuple):
    """It replaces the camera's row that has the same start and part."""

    start: int  # seconds since 1970
    part: str
    body: bytes  # a `Quarter` in JSON


class Visit(NamedTuple):
    began_at: float
    summary: Summary


def quarter_of(time: float) -> int:
    return int(time // QUARTER_S) * QUARTER_S


def _places(summary: Summary) -> Iterator[tuple[str, str, float]]:
    for kind, places in (("zone", summary.zones), ("target", summary.targets)):
        yield from ((kind, name, seconds) for name, seconds in places.items())


def _milliseconds(summary: Summary) -> Counts:
    seconds = {"in_view_ms": summary.in_view_s, "facing_ms": summary.facing_s}
    seconds |= {f"{kind}_ms:{name}": value for kind, name, value in _places(summary)}
    return {name: round(1000 * value) for name, value in seconds.items()}


def _visit_names(summary: Summary, min_look_s: float) -> list[str]:
    long_enough = (each for each in _places(summary) if each[2] > 0 and each[2] >= min_look_s)
    return ["visits", *(f"{kind}_visits:{name}" for kind, name, _ in long_enough)]


class Tally(msgspec.Struct):
    quarters: dict[int, Quarter] = {}  # those that may yet change, or are not yet stored

    def _add(self, start: int, name: str, amount: int) -> None:
        if amount:
            if start not in self.quarters:
                self.quarters[start] = Quarter(part=secrets.token_hex(4))
            counts = self.quarters[start].counts
            counts[name] = counts.get(name, 0) + amount

    def _spread(self, gained: Counts, span_s: float, until: float) -> None:
        """Evenly over the time in which it passed."""
        start, left = quarter_of(until), dict(gained)
        while span_s > until - start:
            for name, amount in left.items():
                share = round(amount * (until - start) / span_s)
                self._add(start, name, share)
                left[name] -= share
            span_s, until, start = span_s - (until - start), start, start - QUARTER_S
        for name, amount in left.items():
            self._add(start, name, amount)

    def revise(
        self,
        old: Iterable[Visit],
        new: Iterable[Visit],
        observed_s: float,
        until: float,
        min_look_s: float,
    ) -> None:
        """Replace what was known of some visits. One that was merged away is only among the old."""
        gained = Counter(observed_ms=round(1000 * observed_s))
        visits: Counter[tuple[int, str]] = Counter()
        for sign, group in ((-1, old), (1, new)):
            for began_at, summary in group:
                for name, amount in _milliseconds(summary).items():
                    gained[name] += sign * amount
                for name in _visit_names(summary, min_look_s):
                    visits[quarter_of(began_at), name] += sign
        for (start, name), amount in visits.items():
            self._add(start, name, amount)
        self._spread(gained, observed_s, until)

    def rows(self) -> list[TotalsRow]:
        encode = msgspec.json.encode
        return [TotalsRow(start, each.part, encode(each)) for start, each in self.quarters.items()]

    def close(self, stored: Iterable[TotalsRow], open_since: Iterable[float]) -> None:
        """Let go of the stored quarters in which no open visit began, but for the last two."""
        needed = {*map(quarter_of, open_since), *sorted(self.quarters)[-2:]}
        for row in set(stored).intersection(self.rows()):
            if row.start not in needed:
                del self.quarters[row.start]
