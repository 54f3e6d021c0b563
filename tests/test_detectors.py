import numpy as np
import pytest
from river import drift

from driftfed import InputError
from driftfed.detectors import DETECTORS, Monitor, find_detector


def errors(seed, *spans):
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.random(length) < rate for length, rate in spans])


def alarms(spec, bits):
    return Monitor(find_detector(spec)).feed(bits)


@pytest.mark.parametrize("name", DETECTORS)
def test_every_detector_fires_when_errors_rise(name):
    spec, seeds = ("kswin:alpha=0.05", 4) if name == "kswin" else (name, 20)
    found = [any(at >= 400 for at in alarms(spec, errors(seed, (400, 0.1), (500, 0.5)))) for seed in range(seeds)]
    assert np.mean(found) >= 0.75


@pytest.mark.parametrize("spec", ["adwin", "page-hinkley", "hddm-a:two_sided_test=true", "fhddm"])
def test_a_rise_gives_one_alarm_and_a_fall_or_no_change_gives_none(spec):
    def count(first, second):
        return np.mean([len(alarms(spec, errors(seed, (1000, first), (1000, second)))) for seed in range(20)])

    assert 0.95 <= count(0.1, 0.5) <= 1.25
    assert count(0.5, 0.1) <= 0.25
    assert count(0.2, 0.2) <= 0.25


@pytest.mark.parametrize("seed", range(5))
def test_ddm_follows_the_rule_of_its_paper(seed):
    bits, expected, start, least = errors(seed, (800, 0.2), (400, 0.4), (400, 0.7)), [], 0, (np.inf, 0)
    for at in range(len(bits)):
        seen = bits[start : at + 1]
        p, s = seen.mean(), np.sqrt(seen.var() / len(seen))
        if len(seen) > 30:
            least = min(least, (p, s), key=sum)
            if p + s > least[0] + 2.5 * least[1] + 1e-12:
                expected, start, least = [*expected, at], at + 1, (np.inf, 0)
    assert alarms("ddm:drift_threshold=2.5", bits) == expected != []


def first_cut(bits, delta=0.002):
    """When ADWIN's rule first holds, trying every cut after every sample."""
    for n in range(10, len(bits) + 1):
        sizes = np.arange(5, n - 4)
        sums, m, log = np.cumsum(bits[:n])[sizes - 1], 1 / (1 / sizes + 1 / (n - sizes)), np.log(2 * np.log(n) / delta)
        gaps = np.abs(sums / sizes - (bits[:n].sum() - sums) / (n - sizes))
        if (gaps > np.sqrt(2 / m * bits[:n].var() * log) + 2 / (3 * m) * log).any():
            return n - 1


@pytest.mark.parametrize("seed", range(5))
def test_adwin_is_never_ahead_of_its_exact_rule_and_not_far_behind(seed):
    bits = errors(seed, (500, 0.1), (500, 0.5))
    assert 0 <= alarms("adwin", bits)[0] - first_cut(bits) <= 96


@pytest.mark.parametrize("name", ["ddm", "adwin", "kswin", "hddm-w"])
def test_a_watch_goes_on_from_its_history(name):
    bits, detector = errors(1, (150, 0.1), (150, 0.8), (150, 0.1), (150, 0.9)), find_detector(name)
    monitor, found = Monitor(detector), []
    for start in range(0, len(bits), 130):
        monitor = Monitor(detector, monitor.history)
        found += [start + at for at in monitor.feed(bits[start : start + 130])]
    assert found == alarms(name, bits) != []


def test_a_river_detector_stands_for_its_settings():
    assert find_detector(drift.binary.DDM(drift_threshold=1.88)).spec == "ddm:drift_threshold=1.88"


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("adwn", "Did you mean 'adwin'"),
        ("ddm:drift_treshold=2", "Did you mean 'drift_threshold'"),
        ("ddm:drift_threshold=high", "must be a number"),
        ("page-hinkley:mode=sideways", "cannot work with its settings"),
        ("ddm:server_share=0", "server_share"),
        (3, "must be a name"),
    ],
)
def test_a_bad_detector_is_explained(spec, cause):
    with pytest.raises(InputError, match=cause):
        find_detector(spec)
