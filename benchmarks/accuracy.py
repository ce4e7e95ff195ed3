"""Accuracy on the labelled clips, as they are and altered. With --check it is CI's guard."""

import json
import sys
from pathlib import Path
from statistics import mean

import cv2
import typer

from benchmarks import ONE_FACE, STAGED, print_table
from facetrack.cli.evaluate import find_videos, load_clip, score_clip
from tracker_core import Tracker, TrackerOptions
from tracker_core.evaluation.clips import Variation
from tracker_core.evaluation.scores import Score

LIMITS = Path(__file__).with_name("accuracy_limits.json")
SEEDS = 3
COUNTED = ("three_people", "hands_on_face", "interview")
VARIATIONS = {
    "as recorded": Variation(),
    "every fifth frame": Variation(every=5),
    "uneven gaps, five on average": Variation(every=5, uneven=True),
    "every second frame": Variation(every=2),
    "mirrored": Variation(mirror=True),
    "backwards": Variation(reverse=True),
    "0.75 times the size": Variation(scale=0.75),
    "1.5 times the size": Variation(scale=1.5),
    "0.3 times the brightness": Variation(brightness=0.3),
}


def measure(folder: Path, variation: Variation, seeds: int) -> dict[str, float]:
    def scores(*patterns: str) -> list[Score]:
        clips = (load_clip(video, variation) for video in find_videos(folder, patterns))
        options = [TrackerOptions(seed=seed) for seed in range(seeds)]
        return [score_clip(clip, Tracker(each)) for clip in clips for each in options]

    same_room = scores("same_room")
    return {
        "hold": mean(each.hold for each in scores(*ONE_FACE)),
        "IDF1": mean(each.idf1 for each in scores(*STAGED)),
        "same_room IDF1": mean(each.idf1 for each in same_room),
        "same_room shared ids": mean(each.shared_ids for each in same_room),
        "false boxes": sum(each.false_boxes for each in scores("noface*")) / seeds,
        **{f"{name} ids": mean(each.ids for each in scores(name)) for name in COUNTED},
    }


def main(folder: Path, check: bool = False, seeds: int = SEEDS) -> None:
    cv2.setNumThreads(1)
    limits = json.loads(LIMITS.read_text())
    results = {
        name: measure(folder, VARIATIONS[name], seeds) for name in (limits if check else VARIATIONS)
    }
    rows = [
        [name, *(f"{value:.3f}".removesuffix(".000") for value in row.values())]
        for name, row in results.items()
    ]
    print_table(["clips", *results["as recorded"]], rows)
    failures = [
        f"{name}: {figure} is {results[name][figure]:.3f}, outside {least} to {most}"
        for name, figures in limits.items()
        for figure, (least, most) in figures.items()
        if not least <= results[name][figure] <= most
    ]
    if check and failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    typer.run(main)
