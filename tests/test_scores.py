import pytest

from tests.processes import facetrack
from tests.scenes import CARPHONE, carphone
from tracker_core import Tracker
from tracker_core.evaluation.scores import HIDDEN, Mark, is_on, read_truth, score


def box(identity, x=0, size=100):
    return Mark(identity, x - size / 2, -size / 2, size, size)


@pytest.mark.parametrize(
    ("x", "size", "on"),
    [(49, 100, True), (51, 100, False), (0, 199, True), (0, 201, False), (0, 49, False)],
)
def test_a_box_matches_within_half_a_size_and_a_factor_of_two(x, size, on):
    assert is_on(box(1, x, size), box(1)) is on


def test_a_split_track_holds_only_its_longer_part():
    result = score([[box(1)]] * 10, [[box(7)]] * 6 + [[box(8)]] * 3 + [[]])
    assert (result.hold, result.idf1, result.ids) == (0.6, 12 / 19, 2)


def test_one_id_on_two_people_is_counted():
    result = score([[box(1)]] * 10 + [[box(2)]] * 10, [[box(7)]] * 20)
    assert (result.idf1, result.shared_ids) == (0.5, 1)


def test_one_box_on_a_hidden_face_is_forgiven():
    truth = [[box(1), box(HIDDEN, 20)]]
    assert score(truth, [[box(7)]]).idf1 == score(truth, [[box(8, 22), box(7)]]).idf1 == 1
    assert score([[box(HIDDEN)]], [[box(7), box(8), box(9, 500)]]).false_boxes == 2


def test_truth_is_read_as_spreadsheets_save_it(tmp_path):
    path = tmp_path / "truth.csv"
    path.write_bytes(b"\xef\xbb\xbfID, Frame,x,y,width,height\r\n2, 0.0,1,2,3,4\r\n,,,,,\r\n")
    assert read_truth(path) == {0: [Mark(2, 1, 2, 3, 4)]}
    path.write_text("frame;id;x;y;width;height\n0;2;1;2;3;4\n")
    assert read_truth(path) == {0: [Mark(2, 1, 2, 3, 4)]}
    for row in ("0,1,2,3", "0,1,NaN,2,3,4"):
        path.write_text(f"frame,id,x,y,width,height\n{row}\n")
        with pytest.raises(ValueError, match="line 2"):
            read_truth(path)


@pytest.mark.parametrize(
    "flags", [[], ["--mirror", "--reverse", "--scale=2", "--every=3", "--uneven"]]
)
def test_evaluate_scores_a_folder(tmp_path, flags):
    (tmp_path / "car.mp4").symlink_to(CARPHONE)
    tracker, rows = Tracker(), ["frame,id,x,y,width,height"]
    for index, frame in enumerate(carphone()):
        b = tracker.update(frame).faces[0].box
        rows.append(f"{index},1,{b.x / 2},{b.y / 2},{b.width / 2},{b.height / 2}")
    (tmp_path / "car.csv").write_text("\n".join(rows))
    assert "Hold 1.000 over 1 clips" in facetrack("evaluate", tmp_path, *flags).stdout
