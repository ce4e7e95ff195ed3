"""The generic models on the `val` photos: finding, angles, calibration, jitter and fairness."""

import csv
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import typer

from benchmarks import print_table
from facetrack.cli.evaluate import marks_of
from tracker_core import Face, Tracker, TrackerOptions, load_models
from tracker_core.arrays import Doubles, Pixels
from tracker_core.evaluation.scores import Mark, is_on
from tracker_core.generic.model import verify
from tracker_core.generic.sightings import Sighting
from tracker_core.imaging import Pyramid
from tracker_core.options import GenericName
from tracker_core.pose import expected_yaw, view_shares
from tracker_core.training import corpus
from tracker_core.training.corpus import HEIGHT, SPREAD, SURE, TRUSTED_SPREAD, YAW

SMALLEST_PX = 24
NOISE_LEVELS = 4.0


def validation_photos(folder: Path) -> Iterator[tuple[Pixels, Doubles]]:
    labels = corpus.read_labels(folder)
    for row in corpus.read_table(folder / "photos.csv.gz"):
        if row["split"] == "val":
            yield corpus.read_grey(folder / row["photo"]), labels[row["photo"]]


def find(image: Pixels, labels: Doubles) -> list[tuple[Doubles, Face | None]]:
    """Each labelled face, and what a new session lists on it by its third frame."""
    tracker = Tracker(TrackerOptions(min_face_px=SMALLEST_PX))
    result = [tracker.update(image) for _ in range(3)][-1]
    listed, found = list(zip(marks_of(result), result.faces, strict=True)), []
    for label in labels:
        x, y, width, height = label[:4]
        truth = Mark(0, x - width / 2, y - height / 2, width, height)
        found.append((label, next((face for mark, face in listed if is_on(mark, truth)), None)))
    return found


def finding_and_pose(folder: Path) -> Iterator[tuple[str, str]]:
    pairs = []
    for image, labels in validation_photos(folder):
        wanted = labels[(labels[:, SURE] > 0) & (labels[:, HEIGHT] >= SMALLEST_PX)]
        pairs += find(image, wanted) if len(wanted) else []
    for least in (SMALLEST_PX, 48):
        hits = [face is not None for label, face in pairs if label[HEIGHT] >= least]
        yield f"faces of {least} px or more found", f"{np.mean(hits):.1%} of {len(hits)}"
    posed = [(label, face) for label, face in pairs if face and not np.isnan(label[YAW])]
    truth = np.array([label for label, _ in posed])
    angles = np.array([(f.angles.yaw, f.angles.pitch, f.angles.roll) for _, f in posed], float)
    posteriors = np.array([list(face.pose.posterior.values()) for _, face in posed])
    errors, trusted = np.abs(angles - truth[:, YAW : YAW + 3]), truth[:, SPREAD] <= TRUSTED_SPREAD
    turned = np.abs(truth[:, YAW]) > 60
    for name, among in (("trusted labels", trusted), ("all labels", np.ones_like(trusted))):
        yield (
            f"yaw, pitch, roll error, {name}",
            ", ".join(f"{e:.1f}°" for e in errors[among].mean(0)),
        )
        yield f"yaw error beyond 60°, {name}", f"{errors[among & turned, 0].mean():.1f}°"
    from_views = np.abs([expected_yaw(each) for each in posteriors] - truth[:, YAW])
    yield "yaw error by eq. 18, trusted labels", f"{from_views[trusted].mean():.1f}°"
    right = (posteriors.argmax(1) == [view_shares(yaw).argmax() for yaw in truth[:, YAW]])[trusted]
    sureness = posteriors.max(1)[trusted]
    bins = [
        members
        for step in range(10)
        if (members := np.minimum(sureness * 10 // 1, 9) == step).any()
    ]
    gap = sum(abs(right[each].mean() - sureness[each].mean()) * each.mean() for each in bins)
    yield "nearest view right; mean top probability", f"{right.mean():.3f}; {sureness.mean():.3f}"
    yield "expected calibration error, 10 bins", f"{gap:.3f}"


def jitter(folder: Path) -> Iterator[tuple[str, str]]:
    rng, spreads = np.random.default_rng(0), []
    large = (
        image
        for image, rows in validation_photos(folder)
        if len(rows) == 1 and rows[0, HEIGHT] > 60
    )
    for image in list(large)[::15]:
        tracker = Tracker()
        frames = (
            (image + rng.normal(0, NOISE_LEVELS, image.shape)).clip(0, 255) for _ in range(75)
        )
        results = [tracker.update(frame.astype(np.uint8)) for frame in frames][15:]
        if all(len(result.faces) == 1 for result in results):
            boxes = np.array([marks_of(result)[0][1:] for result in results])
            boxes[:, :2] += boxes[:, 2:] / 2
            angles = [(a.yaw, a.pitch, a.roll) for r in results for a in [r.faces[0].angles]]
            spreads.append((boxes.std(0).max() / boxes[0, 3], np.array(angles, float).std(0).max()))
    for name, (box, angle) in (
        ("median", np.median(spreads, 0)),
        ("90th percentile", np.quantile(spreads, 0.9, 0)),
    ):
        yield (
            f"jitter of {len(spreads)} still faces, {name}",
            f"{box:.2%} of the height; {angle:.2f}°",
        )


def patch_rates(folder: Path, generic: GenericName) -> tuple[str, str]:
    """The papers' measure: labelled faces against random background boxes."""
    model, chance, faces, backgrounds = (
        load_models(generic=generic).generic,
        random.Random(0),
        [],
        [],
    )
    for image, labels in validation_photos(folder):
        rows = labels[(labels[:, SURE] > 0) & (labels[:, HEIGHT] >= SMALLEST_PX)][:, :4].tolist()
        count = len(rows)
        for _ in range(3):
            x, y = (chance.uniform(0, side) for side in image.shape[::-1])
            height = chance.uniform(SMALLEST_PX, max(min(image.shape) / 2, SMALLEST_PX))
            rows += [] if corpus.touches_label(labels, x, y, height) else [[x, y, height, height]]
        boxes = [Sighting(0, x, y, w, h, np.empty(0), np.empty(0), 0) for x, y, w, h in rows]
        logits = [face.logit for face in verify(model, Pyramid(image), boxes)]
        faces += logits[:count]
        backgrounds += logits[count:]
    rates = (np.mean(np.array(faces) > np.quantile(backgrounds, 1 - rate)) for rate in (0.1, 0.01))
    return f"{generic}: detection at 10% and 1% false rate", ", ".join(
        f"{rate:.1%}" for rate in rates
    )


def fairness(folder: Path) -> Iterator[tuple[str, str]]:
    groups = defaultdict(list)
    for row in csv.DictReader((folder / "fairface_label_val.csv").read_text().splitlines()):
        if (path := folder / "fair_face" / row["file"]).exists():
            image, tracker = corpus.read_grey(path), Tracker()
            faces = [tracker.update(image) for _ in range(3)][-1].faces
            groups[f"{row['race']} {row['gender']}"].append(
                any(f.box.height > len(image) / 3 for f in faces)
            )
    rates = sorted((float(np.mean(found)), len(found), name) for name, found in groups.items())
    for end, (rate, count, name) in (("worst", rates[0]), ("best", rates[-1])):
        yield f"FairFace found, {end} of {len(rates)} groups", f"{rate:.1%} ({name}, {count} faces)"


def main(photos: Path, fairface: Path | None = None, classifiers: bool = True) -> None:
    cv2.setNumThreads(1)
    names: tuple[GenericName, ...] = ("network", "adaboost", "svm") if classifiers else ()
    rows = [*finding_and_pose(photos), *jitter(photos), *(patch_rates(photos, n) for n in names)]
    print_table(["measure", "result"], [*rows, *(fairness(fairface) if fairface else ())])


if __name__ == "__main__":
    typer.run(main)
