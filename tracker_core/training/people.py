"""Portraits sorted by person: one folder each, which may hold further folders."""

from pathlib import Path
from typing import NamedTuple

from rich.progress import track

from tracker_core.generic.model import GenericModel, cut_windows, face_cells, verify
from tracker_core.generic.sightings import Sighting, as_sightings, merge_cells
from tracker_core.imaging import Pyramid
from tracker_core.training.corpus import read_grey

# One person in this many is kept out of training, for calibrating and checking thresholds.
_HELD_OUT_EVERY = 5
_STORED_SIDE_PX = 96


class Portrait(NamedTuple):
    pyramid: Pyramid
    face: Sighting


def find_main_face(
    model: GenericModel, pyramid: Pyramid, width: int, height: int
) -> Sighting | None:
    """The clearest face that fills a good part of a picture."""
    places = [(width / 2, height / 2, max(width, height) / span) for span in (36, 56)]
    peaks = merge_cells(face_cells(model, cut_windows(pyramid, places, (64, 64)), places))
    faces = verify(model, pyramid, verify(model, pyramid, as_sightings(peaks[:1])))
    return faces[0] if faces and faces[0].logit > 0 else None


def load_people(folder: Path, model: GenericModel, held_out: bool) -> list[list[Portrait]]:
    homes = sorted(path for path in folder.iterdir() if path.is_dir())
    homes = [home for i, home in enumerate(homes) if (i % _HELD_OUT_EVERY == 0) == held_out]
    people = []
    for home in track(homes, "Finding faces in portraits"):
        portraits = []
        for path in sorted(home.rglob("*")):
            if path.suffix.lower() not in {".jpg", ".jpeg", ".png"}:
                continue
            image = read_grey(path)
            halvings = max((min(image.shape) // _STORED_SIDE_PX).bit_length() - 1, 0)
            pyramid = Pyramid(Pyramid(image).level(halvings), 1 << halvings)
            if face := find_main_face(model, pyramid, image.shape[1], image.shape[0]):
                portraits.append(Portrait(pyramid, face))
        if len(portraits) > 1:
            people.append(portraits)
    return people
