"""The step of a face that is hidden or turned away. It learns nothing."""

import math

import numpy as np

from tracker_core.appearance import template
from tracker_core.filtering import particles
from tracker_core.filtering.particles import POSITION, SPEED
from tracker_core.filtering.steady import steady
from tracker_core.following import CONFIDENCE_MEMORY_S, Follower, blend
from tracker_core.frame import Frame, Window
from tracker_core.generic.sightings import Sighting
from tracker_core.identity.observing import change_of_look
from tracker_core.identity.track import Track

_COAST_MEMORY_S = 0.35
_HIDDEN_TEMPLATE_MEMORY_S = 0.15
# A hidden head is followed while it matches this well, and nearly as well as it used to.
_HELD_MATCH, _HELD_CHANGE = 0.55, 0.75
_TURNED_AWAY_DEGREES, _TURN_AWAY_S = 40.0, 0.3
# From the middle of a profile to the middle of its head, and the head's width: in face heights.
_HEAD_DEPTH, _HEAD_RISE, _HEAD_ASPECT = 0.55, 0.2, 0.9
# A face that is hidden by another is within this many of that one's heights.
_BEHIND, _BEHIND_MEMORY_S = 0.45, 0.05


def carry(
    follower: Follower,
    track: Track,
    window: Window,
    front: Sighting | None,
    bare: bool,
    frame: Frame,
) -> None:
    """It may be behind the face `front`. In a `bare` place there is no head to follow."""
    motion, step_s = track.motion, frame.step_s
    track.confidence *= 1 - blend(step_s, CONFIDENCE_MEMORY_S)
    followed = not (front or bare) and _follow_head(follower, track, window, frame)
    if not followed:
        motion.cloud[:, POSITION] += step_s * motion.cloud[:, SPEED]
    motion.cloud[:, SPEED] *= 1 - blend(step_s, _COAST_MEMORY_S)
    motion.take_estimate()
    if front:
        # As long as it has not come out, it must be behind that face, wherever that goes.
        way = np.array((front.x - motion.x, front.y - motion.y))
        excess = 1 - _BEHIND * front.height / (math.hypot(*way) + 1e-9)
        motion.cloud[:, POSITION] += way * max(excess, 0) * blend(step_s, _BEHIND_MEMORY_S)
        motion.take_estimate()
    if followed:
        track.held_at = frame.time
    reading = motion.shown.copy()
    reading[:2] = motion.x, motion.y
    steady(motion.shown, reading, step_s)


def _follow_head(follower: Follower, track: Track, window: Window, frame: Frame) -> bool:
    """Let the specific model carry the track. False if it has lost the head too."""
    motion, before = track.motion, track.motion.cloud
    # Once the head is let go, a later match would most likely be with the background.
    let_go = frame.time - track.held_at > 1.01 * frame.elapsed
    if let_go or not (follower.method.uses_template or track.learned.model):
        return False
    follower.filter(track, window, None, frame.step_s)
    head = template.head_patch(window, motion.x, motion.y, motion.height)
    match = template.correlation(motion.template, head)
    if match < _HELD_MATCH or change_of_look(track, match) > _HELD_CHANGE:
        motion.cloud = before
        return False
    anchor = motion.anchor
    turned_away = abs(anchor.yaw) > _TURNED_AWAY_DEGREES
    if not turned_away and not anchor.reaches(motion.x, motion.y, frame.time):
        # It was facing us and not moving this fast: what the template follows is its cover.
        motion.cloud = particles.cloud_at(anchor.x, anchor.y, anchor.height, 0.0, 0.0)
        return False
    unseen_s = frame.time - track.seen_at
    turning_s = min(unseen_s, _TURN_AWAY_S) - max(unseen_s - frame.step_s, 0)
    if turned_away and turning_s > 0:
        # A profile is at the front of its head. As it turns away, move to the head's middle.
        way = np.array((-math.copysign(_HEAD_DEPTH, anchor.yaw), -_HEAD_RISE))
        shift = way * motion.height * turning_s / _TURN_AWAY_S
        motion.cloud[:, POSITION] += shift
        motion.shown[2] = max(motion.shown[2], _HEAD_ASPECT * motion.shown[3])
        motion.template = template.head_patch(
            window, motion.x + shift[0], motion.y + shift[1], motion.height
        )
    else:
        rate = blend(frame.step_s, _HIDDEN_TEMPLATE_MEMORY_S)
        motion.template += rate * (head - motion.template)
    return True
