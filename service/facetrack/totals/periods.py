"""Stored quarters of an hour, summed into a time zone's own hours and days."""

import bisect
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec

from facetrack.errors import Refusal
from facetrack.protocol import Period, PeriodName, PlaceTotals, SessionOptions
from facetrack.totals.tally import QUARTER_S, Quarter, TotalsRow, quarter_of

_LONGEST_DAYS = 1100
_MAX_FIGURES = 1_000_000
_YEARS = range(1971, 9000)
_QUARTER = msgspec.json.Decoder(Quarter)


def read_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name.strip().replace(" ", "+"))
    except (KeyError, ValueError, OSError):
        raise Refusal("tz: give an IANA time zone, such as Europe/Paris or UTC") from None


def read_time(text: str, zone: ZoneInfo, field: str) -> float:
    # A plus sign that is not escaped arrives as a space.
    text = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d(?::?\d\d)?)$", r"\1+\2", text.strip())
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise Refusal(f"{field}: give a date or a time, such as 2027-01-03T09:00") from None
    if time.year not in _YEARS:
        raise Refusal(f"{field}: give a year from {_YEARS[0]} to {_YEARS[-1]}")
    return time.replace(tzinfo=time.tzinfo or zone).timestamp()


def boundaries(since: float, until: float, period: PeriodName, zone: ZoneInfo) -> list[int]:
    """The starts of the whole periods that cover a time, and the end of the last."""
    if since >= until:
        raise Refusal("from must be before to, which is now unless it is given")
    if (days := (until - since) / 86_400) > _LONGEST_DAYS:
        raise Refusal(f"from and to are {days:,.0f} days apart; the limit is {_LONGEST_DAYS:,}")

    def name(start: int) -> object:
        local = datetime.fromtimestamp(start, zone)
        if period == "hour":  # the offset tells apart the two hours that share a name in autumn
            return local.date(), local.hour, local.utcoffset()
        return local.date() if period == "day" else start

    first = quarter_of(since)
    while name(first - QUARTER_S) == name(first):
        first -= QUARTER_S
    starts = (next(run) for _, run in itertools.groupby(itertools.count(first, QUARTER_S), name))
    found = [next(starts)]
    while found[-1] < until:
        found.append(next(starts))
    return found


def sum_periods(
    rows: Iterable[TotalsRow], edges: list[int], zone: ZoneInfo, options: SessionOptions
) -> list[Period]:
    """Every period names the same zones and targets: the camera's own, and any that was counted."""
    sums = [Counter[str]() for _ in edges[1:]]
    for row in rows:
        sums[bisect.bisect_right(edges, row.start) - 1].update(_QUARTER.decode(row.body).counts)
    counted = [name.partition("_ms:") for name in sorted(set().union(*sums))]

    def names(kind: str, own: Iterable[str]) -> list[str]:
        return list(dict.fromkeys([*own, *(each[2] for each in counted if each[0] == kind)]))

    def places(counts: Counter[str], kind: str, names: list[str]) -> dict[str, PlaceTotals]:
        return {
            name: PlaceTotals(
                visits=counts[f"{kind}_visits:{name}"], seconds=counts[f"{kind}_ms:{name}"] / 1000
            )
            for name in names
        }

    zones, targets = names("zone", options.zones), names("target", options.targets)
    if (figures := 2 * len(sums) * (2 + len(zones) + len(targets))) > _MAX_FIGURES:
        raise Refusal(f"that is {figures:,} figures; the limit is {_MAX_FIGURES:,}: ask for less")
    times = [datetime.fromtimestamp(edge, zone).isoformat() for edge in edges]
    return [
        Period(
            start=start,
            end=end,
            observed_s=counts["observed_ms"] / 1000,
            visits=counts["visits"],
            in_view_s=counts["in_view_ms"] / 1000,
            facing_s=counts["facing_ms"] / 1000,
            zones=places(counts, "zone", zones),
            targets=places(counts, "target", targets),
        )
        for (start, end), counts in zip(itertools.pairwise(times), sums, strict=True)
    ]


def _cells(period: Period) -> Iterator[tuple[str, object]]:
    """No heading begins with a user's text, which a spreadsheet might take for a formula."""
    yield from ((name, value) for name, value in period if not isinstance(value, dict))
    for kind, places in (("zone", period.zones), ("target", period.targets)):
        for name, totals in places.items():
            yield from ((f"{kind}:{name}:{field}", value) for field, value in totals)


def as_csv(periods: list[Period]) -> str:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(name for name, _ in _cells(periods[0]))
    writer.writerows((value for _, value in _cells(period)) for period in periods)
    return text.getvalue()
