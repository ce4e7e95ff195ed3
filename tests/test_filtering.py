import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tracker_core import pose
from tracker_core.appearance.histogram import BINS, Histogram
from tracker_core.filtering import particles
from tracker_core.filtering.measurement import weigh_by_generic
from tracker_core.filtering.views import predict_views
from tracker_core.frame import Window
from tracker_core.imaging import Pyramid
from tracker_core.search.scanner import lay_tiles

shares = st.lists(st.floats(0.001, 1), min_size=5, max_size=5).map(lambda v: np.divide(v, sum(v)))


@given(st.integers(0, 10**6), st.floats(0, 0.999))
def test_resampling_copies_each_particle_in_proportion_to_its_weight(seed, offset):
    cloud = particles.cloud_at(0, 0, 50, 0, 0)
    cloud[:, particles.X] = range(particles.COUNT)
    cloud[:, particles.WEIGHT] = np.random.default_rng(seed).dirichlet([0.3] * particles.COUNT)
    copies = np.bincount(particles.resample(cloud, offset)[:, 0].astype(int), minlength=len(cloud))
    assert np.abs(copies - len(cloud) * cloud[:, particles.WEIGHT]).max() <= 1


@pytest.mark.parametrize("guide", [(np.nan,) * 3, (110.0, 96.0, np.log(52))])
def test_a_guide_moves_the_samples_but_not_the_distribution(guide):
    cloud = np.tile(particles.cloud_at(100, 100, 50, 60, 0), (4000, 1))
    noise = np.random.default_rng(0).standard_normal((len(cloud) // 2, 3))
    particles.propagate(cloud, noise, 0.1, (0.2, 0.05), guide)
    particles.reweight(cloud, np.zeros(len(cloud)))
    mean = particles.estimate(cloud)[0]
    assert mean[:2] == pytest.approx((106, 100), abs=0.2)
    assert np.sqrt(cloud[:, particles.WEIGHT] @ (cloud[:, 0] - 106) ** 2) == pytest.approx(
        10, rel=0.03
    )


@given(shares, shares)
def test_view_posterior_is_prediction_times_evidence(predicted, seen):
    cloud = particles.cloud_at(100, 100, 50, 0, 0)
    cloud[1:, particles.X] += 20
    posterior = weigh_by_generic(cloud, predicted, (100.0, 100.0, np.log(50)), 0.99, seen)
    assert posterior == pytest.approx(predicted * seen / (predicted @ seen), abs=5e-3)
    assert cloud[0, particles.WEIGHT] > 0.99


def test_where_there_is_no_face_the_views_keep_their_prediction():
    cloud, predicted = particles.cloud_at(0, 0, 50, 0, 0), np.array([0.1, 0.6, 0.1, 0.1, 0.1])
    posterior = weigh_by_generic(cloud, predicted, (500.0, 0.0, np.log(50)), 0.99, np.eye(5)[4])
    assert posterior == pytest.approx(predicted)


@given(shares, st.floats(0.001, 0.5))
def test_switching_keeps_three_neighbouring_views(views, elapsed_s):
    predicted = predict_views(views, elapsed_s, True)
    kept = np.flatnonzero(predicted)
    assert list(np.diff(kept)) == [1, 1] and views.argmax() in kept
    assert predicted.sum() == pytest.approx(1)
    assert predict_views(np.eye(5)[0], elapsed_s, True)[2] == 0
    assert predict_views(views, elapsed_s, False).min() > 0


@given(st.floats(-90, 90))
def test_equation_18_recovers_a_yaw_from_its_view_shares(yaw):
    assert pose.expected_yaw(pose.view_shares(yaw)) == pytest.approx(yaw, abs=1e-9)


@given(st.floats(-85, 85), st.floats(-50, 50), st.floats(-50, 50), st.floats(-0.5, 0.5))
def test_turning_the_picture_turns_the_head(yaw, pitch, roll, turn):
    def head(yaw, pitch, roll):
        return Rotation.from_euler("YXZ", (yaw, -pitch, -roll), degrees=True)

    expected = Rotation.from_euler("z", -turn) * head(yaw, pitch, roll)
    assert head(*pose.turn_angles(yaw, pitch, roll, turn)).approx_equal(expected, atol=1e-6)


def test_histogram_prefers_its_own_colour_and_updates_a_tenth_a_frame():
    colour = np.zeros((56, 56, 3), np.uint8)
    colour[:, :28], colour[:, 28:] = (40, 60, 200), (200, 90, 40)
    window = Window(np.zeros((56, 56), "f"), 0.0, 0.0, 1.0, colour)
    boxes, model = np.array([[-14, 0, 3.0], [14, 0, 3.0]]), Histogram(np.zeros(BINS))
    model.learn(window, boxes[:1], None, 1 / 30)
    own, other = model.log_likelihood(window, boxes, None)
    assert own > other == 0
    model.learn(window, boxes[1:], None, 1 / 30)
    assert sorted(model.shares)[-2:] == pytest.approx([0.1, 0.9])


@given(st.floats(100, 150), st.floats(0.5, 9))
def test_a_window_samples_the_same_place_from_any_pyramid_level(x, step):
    ramp = np.tile(np.arange(256, dtype=np.uint8), (64, 1))
    expected = x - 0.5 + step * np.arange(-2, 3)
    assert Pyramid(ramp).window(x, 32, step, (5, 1))[0] == pytest.approx(expected, abs=1.6)


@given(st.integers(1, 4000), st.integers(1, 2200), st.floats(20, 200))
def test_every_level_of_tiles_covers_the_frame(width, height, smallest):
    tiles = lay_tiles(width, height, smallest)
    for step in set(tiles[:, 4]):
        level = tiles[tiles[:, 4] == step]
        assert 4 * level[:, 2] @ level[:, 3] == pytest.approx(width * height)
        assert (level[:, 5:] * step > 2 * level[:, 2:4]).all()
    assert tiles[:, 4].max() * 46 > min(width, height)
