"""The scenarios that have a name."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from driftfed.errors import unknown
from driftfed.scenarios import feddrift, impact, label_swaps, numeric
from driftfed.scenarios.recipe import ScenarioRecipe
from driftfed.streams.public import Folder


class ScenarioEntry(NamedTuple):
    """An entry says how to get a scenario's recipe, what drifts in it, and whether it needs the folder of data sets."""

    recipe: Callable[..., ScenarioRecipe]
    summary: str
    needs_data: bool = False


CATALOGUE = {
    "sine-2": ScenarioEntry(feddrift.sine_2, "The classes on either side of a sine curve swap, client by client"),
    "circle-2": ScenarioEntry(feddrift.circle_2, "A circle moves and grows, client by client"),
    "sea-2": ScenarioEntry(feddrift.sea_2, "A noisy threshold moves a little, client by client"),
    "sea-4": ScenarioEntry(feddrift.sea_4, "Four noisy thresholds come, go and return"),
    "mnist-2": ScenarioEntry(
        partial(feddrift.mnist, 2),
        "The labels of the digits 1 and 2 swap, client by client; needs MNIST",
        needs_data=True,
    ),
    "mnist-4": ScenarioEntry(
        partial(feddrift.mnist, 4),
        "Three swaps of two digits' labels come, go and return; needs MNIST",
        needs_data=True,
    ),
    **{
        f"swap-{form}": ScenarioEntry(partial(label_swaps.recipe, form), f"{summary}; needs MNIST", needs_data=True)
        for form, summary in label_swaps.FORMS.items()
    },
    "plane-sudden": ScenarioEntry(numeric.plane_sudden, "A number: a linear function turns, at all clients at once"),
    "plane-partial": ScenarioEntry(
        numeric.plane_partial, "A number: a linear function turns two ways, at some clients"
    ),
    "friedman-partial": ScenarioEntry(
        numeric.friedman_partial, "A number: Friedman's function changes at half of the clients"
    ),
    "friedman-recurring": ScenarioEntry(
        numeric.friedman_recurring, "A number: two versions of Friedman's function take turns"
    ),
    **{
        f"impact-{number}": ScenarioEntry(partial(impact.recipe, number), design.summary)
        for number, design in enumerate(impact.DESIGNS, start=1)
    },
}


def find_recipe(name: str, data: Folder = None) -> ScenarioRecipe:
    """Return the recipe of the scenario of this name."""
    entry = CATALOGUE.get(name.lower())
    if entry is None:
        raise unknown("scenario", name, CATALOGUE)
    return entry.recipe(data) if entry.needs_data else entry.recipe()
