"""The papers' experiments: their methods compared, and the 2008 paper's figures 5, 6 and 8."""

import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, stdev

import cv2
import numpy as np
import typer
from matplotlib.figure import Figure

from benchmarks import ONE_FACE, STAGED, print_table
from facetrack.cli.evaluate import find_videos, load_clip, marks_of, score_clip, track_jpeg
from tracker_core import Tracker, TrackerOptions, load_models
from tracker_core.evaluation.clips import Clip, Variation
from tracker_core.options import GenericName, MethodName
from tracker_core.pose import expected_yaw
from tracker_core.warm_up import warm_up

PAIRINGS: tuple[tuple[MethodName, GenericName], ...] = (
    ("collaborative", "network"),
    ("factorial", "network"),
    ("generic", "network"),
    ("template", "network"),
    ("collaborative", "adaboost"),
    ("factorial", "svm"),
)
HISTOGRAM_ALONE = "histogram alone"
RIVALS: dict[str, MethodName] = {name: name for name, _ in PAIRINGS} | {
    HISTOGRAM_ALONE: "factorial"
}
NOISES = (0.0, 0.02, 0.04)


def perturbed(rival: str, noise: float, seed: int) -> Tracker:
    tracker = Tracker(TrackerOptions(method=RIVALS[rival], seed=seed))
    follower = tracker.follower
    follower.perturbation = noise
    if rival == HISTOGRAM_ALONE:
        follower.method = dataclasses.replace(follower.method, uses_generic=False)
    return tracker


def compare_methods(clips: dict[str, Clip]) -> Iterator[list[object]]:
    for method, generic in PAIRINGS:
        models, options = load_models(generic=generic), TrackerOptions(method=method)
        warm_up(models)
        scores, ms = {}, {}
        for name, clip in clips.items():
            started = time.thread_time()
            scores[name] = score_clip(clip, Tracker(options, models))
            ms[name] = 1000 * (time.thread_time() - started) / len(clip.jpegs)
        yield [
            f"`{method}`",
            generic,
            mean(scores[name].hold for name in ONE_FACE),
            scores["david"].hold,
            mean(scores[name].idf1 for name in STAGED),
            sum(each.false_boxes for name, each in scores.items() if name.startswith("noface")),
            f"{ms['webcam']:.1f}",
        ]


def try_claims(clips: dict[str, Clip], seeds: int) -> Iterator[list[object]]:
    for rival in RIVALS:
        cells: list[object] = [rival]
        for noise in NOISES:
            holds = [
                mean(
                    score_clip(clips[name], perturbed(rival, noise, seed)).hold for name in ONE_FACE
                )
                for seed in range(seeds)
            ]
            cells.append(f"{mean(holds):.3f} ± {stdev(holds):.3f}")
        yield cells


def plot_perturbation(clip: Clip, target: Path) -> None:
    """Fig. 8. A gap is a frame with no box."""
    assert clip.truth
    figure = Figure(figsize=(10, 3), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for axes, rival in zip(panels, ("template", "generic", "collaborative"), strict=True):
        for noise, style in zip(NOISES[1:], "-:", strict=True):
            tracker, distances = perturbed(rival, noise, 0), []
            for jpeg, seconds, (truth,) in zip(clip.jpegs, clip.times, clip.truth, strict=True):
                marks = marks_of(track_jpeg(tracker, jpeg, seconds))
                distances.append(min((abs(m.centre - truth.centre) for m in marks), default=np.nan))
            axes.plot(distances, style, linewidth=1, label=f"{noise} face sizes")
        axes.set(title=rival, xlabel="frame")
    panels[0].set_ylabel("pixels from the truth")
    panels[-1].legend()
    figure.savefig(target, dpi=90)


def plot_pose_and_appearance(clip: Clip, out: Path) -> None:
    """Fig. 5 and Fig. 6."""
    tracker = Tracker()
    results = [track_jpeg(tracker, *frame) for frame in zip(clip.jpegs, clip.times, strict=True)]
    frames, faces = zip(*((i, r.faces[0]) for i, r in enumerate(results) if r.faces), strict=True)
    figure = Figure(figsize=(10, 3), layout="constrained")
    axes = figure.subplots()
    from_views = [expected_yaw(np.array(list(face.pose.posterior.values()))) for face in faces]
    axes.plot(frames, from_views, linewidth=1, label="eq. 18")
    axes.plot(frames, [face.angles.yaw for face in faces], label="reported")
    axes.set(xlabel="frame", ylabel="yaw (degrees)", yticks=range(-90, 91, 45))
    axes.legend()
    figure.savefig(out / "pose.png", dpi=90)
    if (picture := tracker.appearance(faces[-1].id)) is not None:
        cv2.imwrite(str(out / "appearance.png"), picture)


def main(folder: Path, out: Path, seeds: int = 3) -> None:
    cv2.setNumThreads(1)
    out.mkdir(parents=True, exist_ok=True)
    videos = find_videos(folder, [*ONE_FACE, *STAGED, "noface*", "webcam"])
    clips = {video.stem: load_clip(video, Variation()) for video in videos}
    plot_perturbation(clips["david"], out / "perturbation.png")
    plot_pose_and_appearance(load_clip(find_videos(folder, ["interview"])[0], Variation()), out)
    print_table(["hold, with noise of", *map(str, NOISES)], try_claims(clips, seeds))
    columns = [
        "method",
        "generic model",
        "hold",
        "on `david`",
        "IDF1",
        "false boxes",
        "ms, `webcam`",
    ]
    print_table(columns, compare_methods(clips))


if __name__ == "__main__":
    typer.run(main)
