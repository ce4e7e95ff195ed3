"""Labelled photos, decoded once into a memory-mapped file."""

import csv
import gzip
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from rich.progress import track

from tracker_core.arrays import Doubles, Ints, Pixels, compiled
from tracker_core.imaging import Pyramid

# Columns of a label row. Angles are NaN where unknown.
X, Y, WIDTH, HEIGHT, YAW, PITCH, ROLL, SPREAD, SURE = range(9)
LABEL_COLUMNS = 9
TRUSTED_SPREAD = 12.0

# Photos are stored halved while they keep this much detail, which is all the networks can use.
_KEPT_FACE_PX = 64
_KEPT_SIDE_PX = 400


def read_table(path: Path) -> list[dict[str, str]]:
    with gzip.open(path, "rt", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_grey(path: Path) -> Pixels:
    image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    if image is None:
        raise ValueError(f"{path} is not a readable image")
    return cast(Pixels, image)


def read_labels(folder: Path) -> dict[str, Doubles]:
    """Each photo's label rows; a photo with none gives an empty table."""
    rows = defaultdict(list)
    for row in read_table(folder / "faces.csv.gz"):
        x, y, width, height = (float(row[name]) for name in ("x", "y", "width", "height"))
        angles = [float(row.get(name) or "nan") for name in ("yaw", "pitch", "roll")]
        spread = float(row.get("pose_spread") or 0)
        box = [x + width / 2, y + height / 2, width, height]
        rows[row["photo"]].append([*box, *angles, spread, row["kind"] == "face"])
    tables = {photo: np.array(labels) for photo, labels in rows.items()}
    return defaultdict(lambda: np.empty((0, LABEL_COLUMNS)), tables)


@compiled
def touches_label(labels: Doubles, x: float, y: float, height: float) -> bool:
    """Whether a box is too near a labelled face or unsure region to count as background."""
    for row in labels:
        near = np.hypot(row[X] - x, row[Y] - y) < 0.55 * max(row[HEIGHT], height)
        if near and 0.45 < height / row[HEIGHT] < 2.2:
            return True
    return False


@dataclass(frozen=True, slots=True, eq=False)
class Corpus:
    names: list[str]
    sets: list[str]
    labels: list[Doubles]  # for each photo, (n, LABEL_COLUMNS) in its original pixels
    places: Ints  # (photos, 4): offset, height, width, halvings
    pixels: Pixels

    def pyramid(self, photo: int) -> Pyramid:
        offset, height, width, halvings = self.places[photo].tolist()
        image = self.pixels[offset : offset + height * width].reshape(height, width)
        return Pyramid(image, 1 << halvings)

    def size(self, photo: int) -> tuple[int, int]:
        _, height, width, halvings = self.places[photo].tolist()
        return width << halvings, height << halvings

    def faces(self) -> tuple[Ints, Doubles]:
        """The photo and the label row of every sure face."""
        rows = np.concatenate(self.labels)
        photos = np.repeat(np.arange(len(self.labels)), [len(table) for table in self.labels])
        sure = rows[:, SURE] > 0
        return photos[sure], rows[sure]


def load_corpus(folder: Path, split: str, cache: Path) -> Corpus:
    photos = [row for row in read_table(folder / "photos.csv.gz") if row["split"] == split]
    if not photos:
        raise ValueError(f"{folder / 'photos.csv.gz'} lists no photo whose split is {split}")
    names = [row["photo"] for row in photos]
    by_photo = read_labels(folder)
    labels = [by_photo[name] for name in names]
    pixel_file, index_file = cache / f"{split}.pixels", cache / f"{split}.npz"
    if not index_file.exists() or np.load(index_file)["names"].tolist() != names:
        cache.mkdir(parents=True, exist_ok=True)
        places = _decode_all([folder / name for name in names], labels, pixel_file)
        np.savez(index_file, names=names, places=places)
    pixels = np.asarray(np.memmap(pixel_file, np.uint8, "r"))
    sets = [row.get("set", "") for row in photos]
    return Corpus(names, sets, labels, np.load(index_file)["places"], pixels)


def _decode_all(paths: list[Path], labels: list[Doubles], target: Path) -> Ints:
    places = []
    with target.open("wb") as file:
        for path, rows in track(zip(paths, labels, strict=True), "Decoding photos", len(paths)):
            image = read_grey(path)
            heights = rows[rows[:, SURE] > 0, HEIGHT]
            spare = heights.min() / _KEPT_FACE_PX if heights.size else 1.0
            halvings = int(np.log2(max(spare, min(image.shape) / _KEPT_SIDE_PX, 1.0)))
            stored = Pyramid(image).level(halvings)
            places.append((file.tell(), *stored.shape, halvings))
            file.write(stored.tobytes())
    return np.array(places)
