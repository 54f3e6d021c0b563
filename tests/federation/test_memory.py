import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from support import random_steps, unscaled

from driftfed.federation.codec import decode, encode
from driftfed.federation.memory import Memory
from driftfed.federation.settings import Training

SIZES = st.lists(st.lists(st.integers(0, 9), min_size=3, max_size=3), min_size=2, max_size=12)


@given(SIZES, st.none() | st.integers(1, 4), st.none() | st.integers(1, 12), st.integers(0, 3))
def test_memory_holds_what_a_list_for_each_client_would(sizes, length, capacity, delay):
    assume(max(sizes[0]) > 1 and any(sizes[-1]))
    steps, training = (
        random_steps(sizes, features=1),
        Training(memory=length, memory_samples=capacity, label_delay=delay),
    )
    memory, lists = Memory(1, training), {}
    for step in unscaled(steps)._steps(0):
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
