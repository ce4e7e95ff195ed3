import csv
import gzip

import cv2
import numpy as np
import pytest

from tests.processes import facetrack
from tests.scenes import jpeg, pair, stage
from tracker_core.generic.classifiers import FEATURES, LEVELS, view_logit
from tracker_core.imaging import Pyramid
from tracker_core.training.augment import labels_in_window

pytest.importorskip("torch", reason="training needs the `train` extra")

from tracker_core.training.appearance import fit_ppca
from tracker_core.training.classifiers import fit_adaboost, fit_svm, thermometer

NAMES = ("astronaut", "driver", "hopper")


def write_table(path, rows):
    with gzip.open(path, "wt", newline="") as file:
        csv.writer(file).writerows(rows)


def write_corpus(folder):
    photos = [("photo", "split")]
    faces = [("photo", "kind", "x", "y", "width", "height", "yaw", "pitch", "roll")]
    for index in range(15):
        cv2.imwrite(str(folder / f"{index}.jpg"), stage((NAMES[index % 3], 200 + index, 180)))
        photos.append((f"{index}.jpg", "train"))
        faces.append((f"{index}.jpg", "face", 170 + index, 140, 60, 80, 45 * (index % 5 - 2), 0, 0))
    write_table(folder / "photos.csv.gz", photos)
    write_table(folder / "faces.csv.gz", faces)


def test_training_resumes_and_its_weights_serve(tmp_path, start_server):
    write_corpus(tmp_path)
    for name in NAMES:
        (tmp_path / "people" / name).mkdir(parents=True)
        for height in (70, 90):
            cv2.imwrite(
                f"{tmp_path}/people/{name}/{height}.png",
                stage((name, 64, 64, height, 0), size=(128, 128)),
            )
    out = tmp_path / "out"
    done = facetrack("train", tmp_path, out, "--people", tmp_path / "people", "--minutes=0.01")
    assert done.returncode == 0 and done.stderr.count("written") == 6, done.stderr
    trained = (out / "checkpoints/dense.pt").read_bytes()
    assert "step" not in facetrack("train", tmp_path, out, "--part=dense", "--minutes=0.01").stderr
    assert (out / "checkpoints/dense.pt").read_bytes() == trained
    server = start_server(model_dir=out)
    assert server.post(server.create(), jpeg(pair())).json()["type"] == "result"


def test_labels_follow_their_pixels_into_a_turned_window():
    image = cv2.circle(np.zeros((200, 200), np.uint8), (120, 90), 3, 255, -1)
    rows, columns = np.nonzero(Pyramid(image).window(100, 100, 1.5, (64, 64), 0.5) > 128)
    label = np.array([[120.5, 90.5, 30, 40, 0, 0, 10, 0, 1]])
    moved = labels_in_window(label, 100.0, 100.0, 1.5, 0.5, False)[0]
    assert moved[:2] == pytest.approx((columns.mean() - 31.5, rows.mean() - 31.5), abs=0.5)
    assert moved[6] == pytest.approx(10 - np.degrees(0.5))


def test_batch_em_reaches_the_closed_form_solution():
    rng = np.random.default_rng(0)
    data = (
        rng.normal(size=(4000, 5)) @ rng.normal(size=(5, 30)) + rng.normal(size=(4000, 30))
    ).astype("f")
    _, basis, noise = fit_ppca(data, rng)
    spectrum = np.linalg.eigvalsh(np.cov(data.T, bias=True))
    assert noise == pytest.approx(spectrum[:-5].mean(), rel=1e-3)
    assert np.linalg.eigvalsh(basis @ basis.T) + noise == pytest.approx(spectrum[-5:], rel=1e-2)


def test_thermometer_features_give_the_intersection_kernel():
    a, b = np.random.default_rng(0).integers(0, LEVELS, (2, 1, 50), np.uint8)
    assert thermometer(a) @ thermometer(b).T == np.minimum(a, b).sum()


@pytest.mark.parametrize("fit", [fit_adaboost, fit_svm])
def test_a_view_classifier_gives_logits_that_part_unseen_samples(fit):
    rng = np.random.default_rng(0)
    samples, signs = (
        rng.integers(0, LEVELS, (2400, FEATURES), np.uint8),
        rng.choice([-1.0, 1.0], 2400),
    )
    samples[signs > 0, :80] = samples[signs > 0, :80] // 2 + 2
    terms = fit(samples[:2000], signs[:2000], rng)
    logits = np.array([view_logit(sample, 0, *terms) for sample in samples[2000:]])
    assert np.mean(np.sign(logits) == signs[2000:]) > 0.9
