import pytest
from support import flip

from driftfed import InputError, compare


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"lrr": 1}, "Did you mean 'lr'"),
        ({"lr": -1}, "'lr' cannot be -1"),
        ({"seeds": 0}, "--seeds"),
        ({"seeds": [1, 1]}, "different seeds"),
        ({"metric": "acuracy"}, "Did you mean 'accuracy'"),
        ({"momentum": 0.9}, "--optimizer sgd"),
        ({"local_steps": 2, "epochs": 2}, "not both"),
        ({"class_weight": "maybe=2"}, "Unknown class 'maybe'"),
        ({"class_weight": "heavy"}, "Yes=3,No=1"),
        ({"label_delay": 9}, "no label arrives"),
        ({"strategies": ["window", "window"]}, "twice"),
    ],
    ids=str,
)
def test_a_bad_argument_is_explained(arguments, cause):
    with pytest.raises(InputError, match=cause):
        compare(flip(), **arguments)
