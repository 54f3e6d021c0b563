import numpy as np
import pytest
from scipy import ndimage, stats

from driftfed import InputError, Stream
from driftfed.scenarios import Hyperplane
from driftfed.shift import cumulative_variance, jensen_shannon_distance, shifts, stress_test, transform_images
from driftfed.shift.bench import Bench
from driftfed.shift.images import blurred
from driftfed.streams.images.build import read_images

rng = np.random.default_rng(0)


def test_the_distance_is_that_between_the_densities_and_sees_a_mere_shift():
    grid = np.linspace(-8, 9, 4000)
    p, q = stats.norm.pdf(grid), stats.norm.pdf(grid, 1)
    exact = np.sqrt((stats.entropy(p, p + q) + stats.entropy(q, p + q)) / 2)
    x = rng.normal(size=(200_000, 2))
    assert jensen_shannon_distance(x, x + np.array([1, 0])) == pytest.approx(exact / 2, abs=0.003)


def test_cumulative_variance_is_that_of_the_covariances_eigenvalues():
    x = rng.normal(size=(500, 30)) @ rng.normal(size=(30, 30))
    shares = np.cumsum(np.linalg.eigvalsh(np.cov(x.T))[::-1]) / np.cov(x.T).trace()
    assert list(cumulative_variance(x).values()) == pytest.approx([*shares[[0, 1, 2, 9]], 1], abs=1e-4)


def test_clean_cifar_has_the_posters_components(data):
    images = read_images(data / "cifar10")
    found = cumulative_variance(images.take(np.arange(10_000)))
    assert list(found.values()) == pytest.approx([0.29, 0.4, 0.47, 0.65, 0.9], abs=0.02)


def test_the_blur_is_scipys():
    x = rng.random((1, 3, 6, 7), np.float32)
    expected = ndimage.gaussian_filter(x, 1.3, mode="mirror", radius=1, axes=(2, 3))
    assert np.allclose(blurred(x, np.float32(1.3)), expected, atol=1e-6)


def test_each_level_draws_its_stated_factors():
    ramp = np.broadcast_to(np.linspace(0.2, 0.3, 4) * np.array([1, 1.1, 0.9])[:, None, None], (4000, 3, 4, 4))
    mild, harsh, noisy = (transform_images(ramp, level, rng) for level in ("train", "aggressive", "noise"))
    for x, brightness, grey, mirrored in ((mild, (0.5, 1.5), 0.5, 0), (harsh, (0, 2), 1, 0.5)):
        assert np.quantile(x.mean(axis=(1, 2, 3)) / 0.25, [0, 1]) == pytest.approx(brightness, abs=0.12)
        assert np.mean(x[:, 0, 0, 0] == x[:, 1, 0, 0]) == pytest.approx(grey, abs=0.03)
        assert np.mean(x[:, 0, 0, 0] > x[:, 0, 0, 3]) == pytest.approx(mirrored, abs=0.03)
    bright = noisy[noisy.mean(axis=(1, 2, 3)) > 0.35]
    assert (bright[:, 0] - bright[:, 1]).std() == pytest.approx(0.1 * np.sqrt(2), rel=0.03)


@pytest.mark.parametrize("angle", [10, 30, 60, 90])
def test_a_perfect_model_scores_the_closed_form_on_a_turned_line(angle):
    x, y = Hyperplane(45 + angle).sample(100_000, rng)
    assert np.mean(y == (x.sum(axis=1) > 1)) == pytest.approx((3 + np.tan(np.radians(45 - angle))) / 4, abs=0.005)


def test_the_open_shifts_change_only_the_mix_or_only_some_classes():
    x, y = rng.normal(size=(4000, 2)), np.arange(4000) % 4
    usual = shifts.usual_shifts(images=False)
    assert np.mean(usual["P(y): 9:1"](x, y, rng)[1] < 2) == pytest.approx(0.9, abs=0.001)
    assert np.array_equal((usual["P(x|y): offset 1"](x, y, rng)[0] != x).all(axis=1), y < 2)


def test_a_share_of_the_clients_trains_on_the_transformed_copy():
    y = np.arange(1000) % 2
    bench = Bench.of(
        "b", ("a", "b"), [(np.zeros((1000, 1)), y), (np.ones((1000, 1)), y)], {"t": (np.zeros((4, 1)), y[:4])}
    )
    step = next(bench.plan("iid", altered=0.2).runs[0].stream.iter_steps(0))
    assert sorted(cell.mean() for cell in np.split(step.x, 10)) == [0] * 8 + [1] * 2


def test_the_stress_test_freezes_its_models_and_measures_each_drop():
    x = rng.normal(size=(5000, 2))
    stream = Stream.from_arrays(x, x[:, 0] > 0, clients=2, step=1000)
    table = stress_test(stream, {"flip": lambda x, y, _: (-x, y), "same": lambda x, y, _: (x, y)}, seeds=2, lr=0.01)
    assert table["learner"].n_unique() == 3
    assert table.filter(shift="flip")["drop"].min() > 0.85
    assert table.filter(shift="same").select("drop", "severity").unique().rows() == [(0, 0)]
    with pytest.raises(InputError, match="'cut' must return"):
        stress_test(stream, {"cut": lambda x, y, _: (x[:, :1], y)})


def test_the_command_stresses_a_source(cli):
    assert "P(x|y): offset 1" in cli("stress sea-2 --seeds 1 --rounds 1").out
