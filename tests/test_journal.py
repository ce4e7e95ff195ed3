import json
import random

from hypothesis import given
from hypothesis import strategies as st

from facetrack.events.journal import Journal, Report, last_rows
from tests.simulation import ScriptedTracker
from tests.stories import assert_whole
from tracker_core import Ended, Event, Summary

STEPS = ["track"] * 6 + ["save", "save", "save unconfirmed", "lose a save", "drop a report"]


def read(rows):
    return [json.loads(row.body) for row in rows]


@given(st.integers(), st.lists(st.sampled_from(STEPS), min_size=30))
def test_whatever_is_lost_the_log_tells_each_story_once(seed, steps):
    tracker, journal = ScriptedTracker(random.Random(seed)), Journal("s", b"")
    history, told = [(b"", [])], []

    def save():
        ledger, rows = journal.pending()
        history.append((ledger, history[-1][1] + rows))
        return len(rows)

    for step in steps:
        if step in ("track", "drop a report"):
            events = [(1.0, event) for _ in range(3) for event in tracker.update(0, 0, 0).events]
            listed = {face.id for face in tracker.faces()}
            if step == "track":
                journal.record(Report(1.0, 0, events, {}, listed, tracker.summaries()))
                told += [(event.type, event.face_id) for _, event in events]
        elif step == "save":
            journal.mark_logged(save())
        else:
            save() if step == "save unconfirmed" else history[1:] and history.pop()
            journal.rebase(history[-1][0], 2.0)
    save()
    ledger, rows = history[-1]
    assert_whole(read(rows + last_rows("s", ledger, 3.0)))
    if "drop a report" not in steps:
        assert [(each["type"], each["face_id"]) for each in read(rows)] == told


def test_a_summary_has_wall_clock_times_and_a_merged_face_has_none():
    journal, summary = Journal("s", b""), Summary(1, 0, 500, 0.5, 0.5, {})
    events = [
        (60.0, Event("appeared", 1)),
        (61.0, Event("lost", 1)),
        (62.0, Event("appeared", 2)),
        (63.0, Ended("ended", 2, merged_into=1)),
        (63.0, Event("returned", 1)),
        (99.0, Ended("ended", 1, summary)),
    ]
    journal.record(Report(100.0, 40, events, {1: 64.25}, set(), []))
    *_, merged, returned, ended = read(journal.pending()[1])
    assert (merged["merged_into"], merged["summary"], returned["id"]) == (1, None, "s-1-returned-1")
    assert (ended["summary"]["first_seen_at"], ended["summary"]["last_seen_at"], ended["time"]) == (
        "1970-01-01T00:01:00.000Z",
        "1970-01-01T00:01:04.250Z",
        "1970-01-01T00:01:39.000Z",
    )


def test_a_version_1_ledger_opens_whole():
    stored = (
        b'{"version":1,"camera":"door","faces":{"7":{"first_seen_at":60.0,"last_seen_at":64.25,'
        b'"listed":false,"absences":2,"summary":{"face_id":7,"in_view_s":3.5}}},'
        b'"id_runs":[[1,7]],"untold":[{"type":"lost","face_id":7}]}'
    )
    (ended,) = read(last_rows("s", stored, 99.0))
    assert (ended["id"], ended["camera"], ended["summary"]["in_view_s"]) == (
        "s-7-ended",
        "door",
        3.5,
    )
    assert Journal("s", stored).pending() == (stored, [])
