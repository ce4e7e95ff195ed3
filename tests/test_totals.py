"""From a tracker's reports to local hours and days."""

import csv
import io
import itertools
import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from facetrack.errors import Refusal
from facetrack.events.journal import Journal, Report, last_rows
from facetrack.protocol import SessionOptions
from facetrack.stores.envelope import new_envelope
from facetrack.totals.periods import as_csv, boundaries, read_time, read_zone, sum_periods
from tracker_core import Ended, Event, Summary
from tracker_core.places import add_seconds

NAME = '=a, "b"_ms:c'
OPTIONS = SessionOptions(zones={NAME: [(0, 0), (1, 0), (1, 1)]}, min_look_s=2)
ENVELOPE = new_envelope(OPTIONS, "", 0, "door")
UTC, NOON = ZoneInfo("UTC"), 1_799_064_000


class Shop:
    """A scripted tracker, its journal, and a store whose last write may be undone."""

    def __init__(self, time):
        self.time, self.seconds, self._ids = time, {}, itertools.count(1)
        self.journal, self.writes = Journal("s", b"", ENVELOPE), [(b"", [], {})]
        self._events, self._observed_s = [], 0

    def _summary(self, face_id):
        seconds = self.seconds[face_id]
        return Summary(face_id, 0, 0, seconds, seconds / 2, {}, {NAME: seconds})

    def arrive(self):
        self.seconds[face_id := next(self._ids)] = 0
        self._events.append((self.time, Event("appeared", face_id)))

    def leave(self):
        for face_id in list(self.seconds)[:1]:
            self._events.append((self.time, Ended("ended", face_id, self._summary(face_id))))
            del self.seconds[face_id]

    def merge(self):
        if len(self.seconds) > 1:
            earlier, *_, young = self.seconds
            self.seconds[earlier] += self.seconds.pop(young)
            self._events.append((self.time, Ended("ended", young, merged_into=earlier)))

    def watch(self, seconds=1.25):
        self.time, self._observed_s = self.time + seconds, self._observed_s + seconds
        add_seconds(self.seconds, dict.fromkeys(self.seconds, seconds))

    def watch_long(self):
        self.watch(700)

    def save(self, is_confirmed=True):
        summaries, journal = list(map(self._summary, self.seconds)), self.journal
        seen = self._events, {}, set(self.seconds), summaries, self._observed_s, self.time
        journal.record(Report(self.time, self.time, *seen))
        self._events, self._observed_s = [], 0
        (ledger, events), rows = journal.pending(), journal.pending_totals()
        _, logged, totals = self.writes[-1]
        self.writes.append((ledger, logged + events, totals | {row[:2]: row for row in rows}))
        if is_confirmed:
            journal.mark_logged(len(events))
            journal.mark_totalled(rows)

    def save_unconfirmed(self):
        self.save(is_confirmed=False)
        self.journal.rebase(self.writes[-1][0], self.time)

    def fail_to_save(self):
        self.save(is_confirmed=False)
        self.writes.pop()

    def change_worker(self):
        self.save()
        self.journal = Journal("s", self.writes[-1][0], ENVELOPE)

    def periods(self):
        edges = boundaries(NOON - 900, self.time + 1, "15min", UTC)
        return sum_periods(self.writes[-1][2].values(), edges, UTC, OPTIONS)


STEPS = ["arrive", "arrive", "leave", "merge", "watch", "watch_long", "save", "save"]
FAULTS = ["save_unconfirmed", "fail_to_save", "change_worker"]


@given(st.lists(st.sampled_from(STEPS + FAULTS), min_size=40))
def test_totals_agree_with_the_log_period_by_period(steps):
    shop = Shop(NOON - 3)
    for step in (*steps, "save"):
        getattr(shop, step)()
    ledger, rows, _ = shop.writes[-1]
    events = [json.loads(row.body) for row in rows + last_rows("s", ledger, shop.time)]
    visits, periods = [each["summary"] for each in events if each["summary"]], shop.periods()
    for period in periods:
        began = [
            v for v in visits if period.start[:19] <= v["first_seen_at"][:19] < period.end[:19]
        ]
        assert period.visits == len(began) and period.observed_s <= 900.01
        assert period.zones[NAME].visits == sum(each["zones"][NAME] >= 2 for each in began)
    assert sum(each.observed_s for each in periods) == pytest.approx(shop.time - (NOON - 3))
    for name in ("in_view_s", "facing_s"):
        counted = sum(getattr(each, name) for each in periods)
        assert counted == pytest.approx(sum(each[name] for each in visits))


def test_a_visit_counts_where_it_began_and_its_seconds_where_they_passed():
    shop = Shop(NOON - 1)
    shop.arrive()
    shop.watch(4)
    shop.save()
    counted = [
        (each.visits, each.in_view_s, *dict(each.zones[NAME]).values()) for each in shop.periods()
    ]
    assert counted == [(1, 1, 1, 1), (0, 3, 0, 3)]
    (header, *rows) = csv.reader(io.StringIO(as_csv(shop.periods())))
    assert header[-2:] == [f"zone:{NAME}:visits", f"zone:{NAME}:seconds"]
    assert rows[1][0] == "2027-01-04T12:00:00+00:00" and rows[1][2:] == [
        "3.0",
        "0",
        "3.0",
        "1.5",
        "0",
        "3.0",
    ]


def test_a_ledger_does_not_grow_and_a_clock_set_back_loses_nothing():
    shop = Shop(NOON)
    for _ in range(50):
        shop.watch(900)
        shop.save()
    assert len(json.loads(shop.writes[-1][0])["tally"]["quarters"]) == 3
    end, shop.time = shop.time, NOON
    shop.watch(10)
    shop.save()
    shop.time = end
    assert [each.observed_s for each in shop.periods()[:3]] == [0, 910, 900]


def local_edges(tz, since, until, period):
    zone = read_zone(tz)
    return boundaries(read_time(since, zone, ""), read_time(until, zone, ""), period, zone)


@pytest.mark.parametrize(
    ("tz", "day", "next_day", "hours", "periods"),
    [
        ("Europe/Paris", "2027-03-28", "2027-03-29", 23, 23),
        ("Europe/Paris", "2026-10-25", "2026-10-26", 25, 25),
        ("Asia/Kathmandu", "2027-01-04", "2027-01-05", 24, 24),
        ("America/Havana", "2026-03-08", "2026-03-09", 23, 23),  # it has no midnight
        ("America/Havana", "2026-11-01", "2026-11-02", 25, 25),  # it has two
        ("Australia/Lord_Howe", "2026-04-05", "2026-04-06", 24.5, 25),
    ],
)
def test_a_local_day_has_its_own_hours(tz, day, next_day, hours, periods):
    start, end = local_edges(tz, day, next_day, "day")
    edges = local_edges(tz, day, next_day, "hour")
    assert (end - start, edges[0], edges[-1], len(edges) - 1) == (3600 * hours, start, end, periods)


ZONES = ["UTC", "America/St_Johns", "America/Santiago", "Pacific/Chatham", "Africa/Casablanca"]


@given(
    st.sampled_from(ZONES),
    st.floats(NOON, NOON + 366 * 86_400),
    st.floats(1, 9 * 86_400),
    st.sampled_from(["15min", "hour", "day"]),
)
def test_periods_cover_the_time_asked_for_and_no_whole_period_more(tz, since, length, period):
    edges = boundaries(since, since + length, period, zone := ZoneInfo(tz))
    assert edges[0] <= since < edges[1] and edges[-2] < since + length <= edges[-1]
    for start, end in itertools.pairwise(edges):
        first, last = (datetime.fromtimestamp(each, zone) for each in (start, end - 1))
        assert first.date() == last.date() and (period == "day" or first.hour == last.hour)


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-04T13:00",
        "2027-01-04 13:00:00",
        "2027-01-04T12:00:00.000Z",
        "2027-01-04T17:30:00+05:30",
        "2027-01-04T17:30:00 05:30",
    ],
)
def test_a_time_is_read_as_people_and_programs_write_it(text):
    assert read_time(text, ZoneInfo("Europe/Paris"), "from") == NOON


@pytest.mark.parametrize(
    ("tz", "since", "cause"),
    [
        ("Europe", "2027-01-03", "IANA"),
        ("../../etc/passwd", "2027-01-03", "IANA"),
        ("Mars/Olympus", "2027-01-03", "IANA"),
        ("UTC", "03/01/2027", "give a date"),
        ("UTC", "0001-01-01", "give a year"),
        ("UTC", "2027-01-04", "must be before"),
        ("UTC", "2020-01-01", "the limit is 1,100"),
    ],
)
def test_a_bad_range_is_refused_with_its_cause(tz, since, cause):
    with pytest.raises(Refusal, match=cause):
        local_edges(tz, since, "2027-01-04", "hour")
