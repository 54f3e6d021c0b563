"""How the study on weights lays out its streams."""

import numpy as np

from driftfed.studies.stream_weights.plans import arrange


def rows_by_step(arrangement, client):
    return [[row for cell in step if cell.client == client for row in cell.rows] for step in arrangement]


def test_fresh_samples_come_at_an_even_pace_to_the_last_step():
    arrangement = arrange([np.arange(5)], [np.arange(5, 14), np.arange(14, 17)], 6, np.arange(17, 23))
    assert [len(rows) for rows in rows_by_step(arrangement, "fresh 0")] == [0, 2, 1, 2, 1, 2, 1, 0]
    assert rows_by_step(arrangement, "fresh 1") == [[], [14], [], [15], [], [16], [], []]


def test_the_last_models_share_the_held_out_samples_and_never_train_on_them():
    arrangement = arrange([np.arange(2)], [np.arange(2, 5)], 3, np.arange(10, 16), scored_steps=2)
    assert rows_by_step(arrangement, "validation") == [[], [], [], [10], [11]]
    assert rows_by_step(arrangement, "test") == [[], [], [], [12, 13], [14, 15]]
    assert {cell.only for step in arrangement for cell in step if cell.rows.min() >= 10} == {"test"}
