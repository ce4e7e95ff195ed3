"""When two visits count as one person: scenes staged from Pointing'04, all in one room's light.

The likeness thresholds were set on these ten people. Portraits of people whom neither the
embedder nor the thresholds have met check them.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import typer

from benchmarks import print_table
from tracker_core import Tracker, load_models
from tracker_core.arrays import Pixels
from tracker_core.identity.recognition import RETURN_LIKENESS
from tracker_core.training.corpus import read_grey, read_table
from tracker_core.training.people import load_people

Stills = dict[tuple[int, ...], Pixels]  # by person, sitting, tilt and pan

FIRST_PANS = (0, 15, 30, 15, 0, -15, -30, -15)
SECOND_PANS = ((0, 15, 30), (-15, -30, -15))
FRAMES_A_STILL = 8
_NAME = re.compile(r"person\D*(\d\d)(\d)\d\d([+-]\d+)([+-]\d+)")


def read_stills(folder: Path) -> Stills:
    rows = (row for row in read_table(folder / "photos.csv.gz") if row["set"] == "pointing04")
    named = ((_NAME.search(row["source_path"]), row["photo"]) for row in rows)
    return {
        tuple(map(int, name.groups())): read_grey(folder / photo) for name, photo in named if name
    }


def visit(
    tracker: Tracker, stills: Stills, who: tuple[int, ...], pans: tuple[int, ...]
) -> list[int]:
    """The ids that are tracked, frame by frame."""
    images = [stills[key] for pan in pans if (key := (*who, pan)) in stills]
    results = (tracker.update(image) for image in images for _ in range(FRAMES_A_STILL))
    return [face.id for result in results for face in result.faces if face.state == "tracked"]


def trials(stills: Stills, people: list[int]) -> Iterator[tuple[str, bool]]:
    """Each kind of scene, and whether the second visit ended under the first one's id."""
    for person, sitting, tilt in itertools.product(people, (1, 2), (-15, 0, 15)):
        first = Tracker()
        ids = visit(first, stills, (person, sitting, tilt), FIRST_PANS)
        yield "a visit keeps one id", len(set(ids)) == 1
        at_once = first.snapshot()
        for _ in range(60):
            first.update(np.full_like(next(iter(stills.values())), 185))
        later = first.snapshot()
        seconds = [
            (
                "returns, tilted 15° further",
                later,
                (person, sitting, tilt + (15 if tilt < 15 else -15)),
            ),
            ("returns from the other sitting", later, (person, 3 - sitting, tilt)),
        ]
        for other in (each for each in people if each != person):
            seconds.append(("a stranger takes the id, 2 s later", later, (other, sitting, tilt)))
            seconds.append(("a stranger takes the id at a cut", at_once, (other, sitting, tilt)))
        for (kind, state, who), pans in itertools.product(seconds, SECOND_PANS):
            second = Tracker()
            second.restore({name: blob for name, blob in state.items() if blob})
            if ids and (then := visit(second, stills, who, pans)):
                yield kind, then[-1] == ids[-1]


def portraits(folder: Path) -> Iterator[tuple[str, bool]]:
    """Pairs of single web photos, often years apart: far harder than a return within seconds."""
    models = load_models()
    people = load_people(folder, models.generic, held_out=True)
    looks = np.array([models.embedder(p.pyramid, [p.face])[0] for each in people for p in each])
    who = np.repeat(np.arange(len(people)), [len(each) for each in people])
    for first, second in zip(*np.triu_indices(len(who), 1), strict=True):
        kind = "one person" if who[first] == who[second] else "strangers"
        yield f"held-out portraits of {kind} match", looks[first] @ looks[second] > RETURN_LIKENESS


def main(photos: Path, people: Path | None = None) -> None:
    cv2.setNumThreads(1)
    stills, outcomes = read_stills(photos), defaultdict(list)
    scenes = trials(stills, sorted({key[0] for key in stills}))
    for kind, same in itertools.chain(scenes, portraits(people) if people else ()):
        outcomes[kind].append(same)
    rows = ([kind, f"{np.mean(each):.2%}", len(each)] for kind, each in outcomes.items())
    print_table(["scene", "rate", "trials"], rows)


if __name__ == "__main__":
    typer.run(main)
