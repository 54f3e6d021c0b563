import pytest
from support import flip, probe

from driftfed import InputError
from driftfed.federation import Job


@pytest.mark.parametrize("value", [[0.1, 0.2], {"a": 1}], ids=str)
def test_a_collection_among_a_jobs_settings_is_named(value):
    def train(federation):
        return federation.train([Job(0, federation.initial_weights(), federation.cells, settings={"lr": value})])

    with pytest.raises(InputError, match="'lr' cannot be"):
        probe(flip(), train)
