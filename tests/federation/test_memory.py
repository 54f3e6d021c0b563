import tracemalloc
import weakref

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from support import random_steps, unscaled

from driftfed._support.codec import LazyFile, decode, encode
from driftfed.federation import feature_buffer
from driftfed.federation.memory import Memory
from driftfed.options.training import Training
from driftfed.streams.steps import Step

SIZES = st.lists(st.lists(st.integers(0, 9), min_size=3, max_size=3), min_size=2, max_size=12)


@given(SIZES, st.none() | st.integers(1, 4), st.none() | st.integers(1, 12), st.integers(0, 3))
def test_memory_holds_what_a_list_for_each_client_would(sizes, length, capacity, delay):
    assume(max(sizes[0]) > 1 and any(sizes[-1]))
    steps, training = (
        random_steps(sizes, features=1),
        Training(memory=length, memory_samples=capacity, label_delay=delay),
    )
    memory, lists = Memory(1, training), {}
    for step in unscaled(steps).iter_steps(0):
        due = step.index - delay
        arrived = memory.receive(step)
        assert arrived == (due >= 0 and any(sizes[due]))
        if arrived:
            for name, (x, _) in steps[due].items():
                lists.setdefault(name, []).extend((due, value) for value in x[:, 0])
            lists = {
                name: [s for s in own if s[0] > due - (length or 99)][-(capacity or 999) :]
                for name, own in lists.items()
            }
        for name, own in lists.items():
            cells = memory.cells[memory.cells.client == memory.positions[name]]
            rows, counts = memory.rows(cells, 0)
            assert list(zip(np.repeat(cells.step, counts), memory.x[rows, 0], strict=True)) == own
        snapshot, memory = decode(encode(memory.snapshot())), Memory(1, training)
        memory.restore(snapshot)


def held(memory):
    rows, sizes = memory.rows(memory.cells, 0)
    owners = np.repeat(memory.cells.client, sizes)
    return {name: memory.x[rows[owners == position], 0].tolist() for name, position in memory.positions.items()}


@given(SIZES, st.sampled_from(["fifo", "newest", "first", "reservoir"]), st.integers(1, 12))
def test_no_rule_exceeds_the_capacity_and_each_keeps_its_own_samples_across_a_restore(sizes, rule, capacity):
    assume(max(sizes[0]) > 1 and any(sizes[-1]))
    steps, training = random_steps(sizes, features=1), Training().changed(memory_rule=rule, memory_samples=capacity)
    memory, unbroken, seen = Memory(1, training), Memory(1, training), {}
    for step in unscaled(steps).iter_steps(0):
        saved, memory = decode(encode(memory.snapshot())), Memory(1, training)
        memory.restore(saved)
        assert memory.receive(step) == unbroken.receive(step)
        assert held(memory) == held(unbroken)
        for name, (x, _) in steps[step.index].items():
            seen.setdefault(name, []).append(x[:, 0].tolist())
        for name, own in held(memory).items():
            everything = [value for cell in seen[name] for value in cell]
            kept = {
                "fifo": everything[-capacity:],
                "newest": seen[name][-1][-capacity:],
                "first": everything[:capacity],
            }
            assert own == kept.get(rule, own)
            assert set(own) <= set(everything)
            assert len(set(own)) == len(own) == len(kept.get(rule, kept["fifo"])) <= capacity


def test_a_reservoir_holds_every_sample_with_the_same_chance():
    cells = np.split(np.arange(20.0)[:, None], [2, 12, 15])
    steps = [dict.fromkeys(range(1000), (x, np.arange(len(x)) % 2)) for x in cells]
    memory = Memory(1, Training(memory_rule="reservoir", memory_samples=5))
    for step in unscaled(steps).iter_steps(0):
        memory.receive(step)
    chances = np.bincount(np.ravel(list(held(memory).values())).astype(int)) / 1000
    assert np.abs(chances - 0.25).max() < 0.05


def steps_in_changing_order(count, rows=50):
    rng = np.random.default_rng(0)
    for index in range(count):
        x = rng.normal(size=(3 * rows, 100)).astype(np.float32)
        clients = tuple(rng.permutation(["a", "b", "c"]).tolist())
        flags = np.ones(3, np.bool_)
        yield Step(index, x, np.zeros(len(x), np.int32), clients, np.full(3, rows), flags, flags)


def test_rows_that_move_within_the_buffer_stay_with_their_cells_and_leave_snapshots_alone(monkeypatch):
    monkeypatch.setattr(feature_buffer, "_VALUES_MOVED_AT_ONCE", 700)
    memory = Memory(100, Training(memory=12))
    cells = {}
    for step in steps_in_changing_order(60):
        memory.receive(step)
        for name, x in zip(step.clients, np.split(step.x, 3), strict=True):
            cells[step.index, memory.positions[name]] = x
        expected = np.concatenate([cells[key] for key in sorted(cells)][-36:])
        assert np.array_equal(memory.x[memory.rows(memory.cells, 0)[0]], expected)
        if step.index == 30:
            snapshot = memory.snapshot()
            expected_in_snapshot = expected
    assert np.array_equal(snapshot["x"], expected_in_snapshot)


def test_a_full_memory_is_never_held_twice(monkeypatch, tmp_path):
    monkeypatch.setattr(feature_buffer, "_VALUES_MOVED_AT_ONCE", 10_000)
    memory = Memory(100, Training(memory=50))
    steps = steps_in_changing_order(120)
    memory.receive(next(steps))
    tracemalloc.start()
    for step in steps:
        memory.receive(step)
    LazyFile(memory.snapshot).write(tmp_path / "memory")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < decode((tmp_path / "memory").read_bytes())["x"].nbytes / 2


def test_widening_frees_the_narrow_features():
    memory = Memory(100, Training(memory=5))
    memory.receive(next(steps_in_changing_order(1)))
    narrow = weakref.ref(memory.x.base)
    memory.widen(101)
    assert narrow() is None


def test_a_memory_of_few_samples_reserves_no_room_for_all_its_steps():
    memory = Memory(100, Training(memory=1000, memory_samples=10))
    step = next(steps_in_changing_order(1))
    memory.receive(step)
    assert memory.x.base.nbytes < 2 * step.x.nbytes
