"""`facetrack train`: every model, from labelled photos to a folder of weights."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import cv2
import msgspec
import numpy as np
import torch

from tracker_core.generic import layout
from tracker_core.generic.network import NetworkModel
from tracker_core.models import SHIPPED_WEIGHTS
from tracker_core.training.appearance import fit_initial_appearance
from tracker_core.training.classifiers import KINDS, train_classifiers
from tracker_core.training.corpus import load_corpus
from tracker_core.training.dense import DenseTask
from tracker_core.training.embedder import EmbedderTask
from tracker_core.training.export import export
from tracker_core.training.loop import Report, fit, load_network
from tracker_core.training.networks import crop_network
from tracker_core.training.people import load_people
from tracker_core.training.verifier import VerifierTask

# In order: the verifier learns from the dense network's mistakes, and the embedder starts from it.
PARTS = ("dense", "verifier", "embedder", "appearance", *KINDS)
_CALIBRATION_BATCHES = 16


def train(
    photos: Path,
    out: Path,
    people: Path | None,
    minutes: float,
    parts: Sequence[str] | None,
    seed: int,
    report: Report,
) -> None:
    """Parts that are not trained are copied from the shipped weights, so `out` is always whole."""
    # Without portraits of known people, a new embedder would be worse than the shipped one.
    parts = parts or [part for part in PARTS if people or part != "embedder"]
    if unknown := set(parts) - set(PARTS):
        raise ValueError(f"there is no part {min(unknown)}; choose from {', '.join(PARTS)}")
    if "embedder" in parts and not people:
        raise ValueError("training the embedder needs --people")
    cv2.setNumThreads(1)
    torch.manual_seed(seed)
    work = out / "checkpoints"
    corpus = load_corpus(photos, "train", work)
    if not len(corpus.faces()[0]):
        raise ValueError(
            f"{photos / 'faces.csv.gz'} has no row of kind `face` for a training photo"
        )
    for shipped in SHIPPED_WEIGHTS.iterdir():
        if not (out / shipped.name).exists():
            shutil.copyfile(shipped, out / shipped.name)

    def make_task(part: str) -> DenseTask | VerifierTask | EmbedderTask:
        if part != "embedder":
            return (DenseTask if part == "dense" else VerifierTask)(corpus, seed)
        assert people
        verifier = load_network(crop_network(layout.CHANNELS), work / "verifier.pt")
        return EmbedderTask(corpus, load_people(people, NetworkModel(out), False), verifier, seed)

    for part in sorted(set(parts), key=PARTS.index):
        if part == "appearance":
            model = fit_initial_appearance(corpus, seed)
            np.savez(out / "appearance.npz", **msgspec.structs.asdict(model))
        elif part in KINDS:
            train_classifiers(part, corpus, out / f"{part}.npz", seed, report)
        else:
            task = make_task(part)
            fit(task, work, minutes, report)
            count = _CALIBRATION_BATCHES
            export(
                task.network,
                [task.batch()[0][i::count] for i in range(count)],
                out / f"{part}.onnx",
            )
        report(f"{part}: written to {out}")
