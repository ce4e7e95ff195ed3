"""Hold, IDF1 and false boxes."""

import csv
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

HIDDEN = -1


class Mark(NamedTuple):
    """A labelled or reported box."""

    id: int
    x: float
    y: float
    width: float
    height: float

    @property
    def centre(self) -> complex:
        return complex(self.x + self.width / 2, self.y + self.height / 2)

    @property
    def size(self) -> float:
        return float((self.width * self.height) ** 0.5)


Marks = Sequence[Sequence[Mark]]  # frame by frame


@dataclass(frozen=True, slots=True)
class Score:
    hold: float  # the share of labelled boxes under their person's one id
    idf1: float
    false_boxes: int  # reported boxes on no labelled face
    ids: int
    shared_ids: int  # ids that were on two people


def read_truth(path: Path) -> dict[int, list[Mark]]:
    """Rows of frame, id, x, y, width and height."""
    truth = defaultdict(list)
    with path.open(encoding="utf-8-sig", newline="") as file:
        delimiter = max(",;\t", key=file.readline().count)
        file.seek(0)
        reader = csv.DictReader(file, delimiter=delimiter, skipinitialspace=True)
        reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or ()]
        if missing := [name for name in ("frame", *Mark._fields) if name not in reader.fieldnames]:
            raise ValueError(f"{path}: the first line lacks the columns {missing}")
        for row in reader:
            if not any(str(value or "").strip() for value in row.values()):
                continue
            try:
                frame, person, *box = (float(row[name]) for name in ("frame", *Mark._fields))
                if not (frame.is_integer() and person.is_integer()):
                    raise ValueError("frame and id must be whole numbers")
                if not (np.isfinite(box).all() and min(box[2:]) > 0):
                    raise ValueError("a box must be finite, with a positive width and height")
            except (TypeError, ValueError) as error:
                raise ValueError(f"{path}, line {reader.line_num}: {error}") from None
            truth[int(frame)].append(Mark(int(person), *box))
    return dict(truth)


def is_on(box: Mark, face: Mark) -> bool:
    """Centre within half the true size, and size within a factor of two: box styles differ."""
    return abs(box.centre - face.centre) <= face.size / 2 and 0.5 <= box.size / face.size <= 2


def _unforgiven(faces: Sequence[Mark], boxes: Sequence[Mark]) -> Sequence[Mark]:
    """Pair boxes with faces by distance, and leave out those paired with a hidden one."""
    if not boxes or all(face.id != HIDDEN for face in faces):
        return boxes
    costs = [
        [abs(b.centre - f.centre) / f.size if is_on(b, f) else 1e3 for b in boxes] for f in faces
    ]
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    forgiven = {b for f, b in pairs if faces[f].id == HIDDEN and is_on(boxes[b], faces[f])}
    return [box for index, box in enumerate(boxes) if index not in forgiven]


def score(truth: Marks, reported: Marks) -> Score:
    together: Counter[tuple[int, int]] = Counter()
    alone: Counter[tuple[int, int]] = Counter()
    labelled = counted = false_boxes = 0
    for faces, boxes in zip(truth, reported, strict=True):
        visible = [face for face in faces if face.id != HIDDEN]
        kept = _unforgiven(faces, boxes)
        labelled, counted = labelled + len(visible), counted + len(kept)
        for box in kept:
            under = [(face.id, box.id) for face in visible if is_on(box, face)]
            together.update(under)
            alone.update(under if sum(is_on(box, face) for face in faces) == 1 else ())
            false_boxes += not under
    people, ids = (sorted({pair[side] for pair in together}) for side in (0, 1))
    frames = np.array([[together[person, i] for i in ids] for person in people], ndmin=2)
    held = int(frames[linear_sum_assignment(frames, maximize=True)].sum())
    # A box that drifts over a neighbour for a frame or two has not changed hands.
    owners = Counter(i for (_, i), count in alone.items() if count > 5)
    return Score(
        hold=held / max(labelled, 1),
        idf1=2 * held / max(labelled + counted, 1),
        false_boxes=false_boxes,
        ids=len({box.id for boxes in reported for box in boxes}),
        shared_ids=sum(count > 1 for count in owners.values()),
    )
