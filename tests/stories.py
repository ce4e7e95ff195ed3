"""What must be true of any event log."""

import collections
import re


def assert_whole(events, ended=True):
    """Each face appears once, is lost and returns by turns, and ends once with its summary."""
    assert len({event["id"] for event in events}) == len(events)
    lives = collections.defaultdict(str)
    for event in events:
        lives[event["session"], event["face_id"]] += event["type"][0]
        if event["type"] == "ended":
            assert event["merged_into"] or event["summary"]["face_id"] == event["face_id"]
    for face, life in lives.items():
        assert re.fullmatch("a(lr)*l?e" if ended else "a(lr)*l?e?", life), (face, life)
