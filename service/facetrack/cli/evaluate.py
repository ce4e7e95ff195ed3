"""`facetrack evaluate`."""

import fnmatch
import statistics
from collections.abc import Sequence
from pathlib import Path

import cv2

from facetrack.cli.console import messages, print_table
from facetrack.decoding import decode
from facetrack.settings import read_settings
from facetrack.video.sources import open_source
from tracker_core import FrameResult, Tracker, TrackerOptions
from tracker_core.evaluation.clips import Clip, Variation, make_clip
from tracker_core.evaluation.scores import Mark, Score, read_truth, score
from tracker_core.options import MethodName

VIDEO_SUFFIXES = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".webm", ".wmv"}
_NO_LIMIT = 2**31


def find_videos(folder: Path, patterns: Sequence[str]) -> list[Path]:
    videos = sorted(path for path in folder.iterdir() if path.suffix.lower() in VIDEO_SUFFIXES)
    chosen = [p for p in videos if any(fnmatch.fnmatch(p.stem, each) for each in patterns or "*")]
    if not chosen:
        raise ValueError(f"{folder} holds no video{' of that name' if videos else ''}")
    return chosen


def load_clip(video: Path, variation: Variation) -> Clip:
    """Truth is the CSV beside the video. A video named noface* needs none."""
    labels = video.with_suffix(".csv")
    truth = (
        read_truth(labels) if labels.exists() else {} if video.name.startswith("noface") else None
    )
    frames = open_source(str(video), colour=True, warn=messages.print).frames
    timed = (
        (frame.pixels, frame.timestamp_ms / 1000) for frame in frames if frame.pixels is not None
    )
    return make_clip(video.stem, timed, truth, variation)


def track_jpeg(tracker: Tracker, jpeg: bytes, seconds: float) -> FrameResult:
    image = decode(jpeg, tracker, _NO_LIMIT)
    return tracker.update(image.pixels, seconds, image.size)


def marks_of(result: FrameResult) -> list[Mark]:
    return [Mark(f.id, f.box.x, f.box.y, f.box.width, f.box.height) for f in result.faces]


def score_clip(clip: Clip, tracker: Tracker) -> Score:
    frames = zip(clip.jpegs, clip.times, strict=True)
    reported = [marks_of(track_jpeg(tracker, *frame)) for frame in frames]
    return score(clip.truth or [[]] * len(reported), reported)


def evaluate(
    folder: Path, patterns: Sequence[str], method: MethodName, seeds: int, variation: Variation
) -> None:
    cv2.setNumThreads(1)
    models = read_settings().load_models()
    rows = []
    holds: list[float] = []
    idf1s: list[float] = []
    false_boxes: list[float] = []
    for video in find_videos(folder, patterns):
        messages.print(f"Tracking {video.name}")
        clip = load_clip(video, variation)
        trackers = (
            Tracker(TrackerOptions(method=method, seed=seed), models) for seed in range(seeds)
        )
        scores = [score_clip(clip, tracker) for tracker in trackers]
        mean = {name: statistics.mean(getattr(s, name) for s in scores) for name in Score.__slots__}
        row = [clip.name, "-", "-", "-", f"{mean['ids']:.3g}", "-"]
        if clip.truth is not None:
            row[3] = f"{mean['false_boxes']:.0f}"
            if clip.people:
                row[1:3], row[5] = (
                    (f"{mean['hold']:.3f}", f"{mean['idf1']:.3f}"),
                    f"{mean['shared_ids']:.3g}",
                )
            group, name = ((false_boxes, "false_boxes"), (holds, "hold"), (idf1s, "idf1"))[
                min(clip.people, 2)
            ]
            group.append(mean[name])
        rows.append(row)
    print_table(["clip", "hold", "IDF1", "false boxes", "ids", "shared ids"], rows)
    if holds:
        print(f"Hold {statistics.mean(holds):.3f} over {len(holds)} clips of one person")
    if idf1s:
        print(f"IDF1 {statistics.mean(idf1s):.3f} over {len(idf1s)} clips of several people")
    if false_boxes:
        print(f"False boxes {sum(false_boxes):.0f} in {len(false_boxes)} clips of nobody")
