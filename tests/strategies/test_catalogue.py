import pytest
from support import flip, random_steps, unscaled

from driftfed import InputError, check_strategy
from driftfed.engine.checks import CHECKS
from driftfed.scenarios import Scenario
from driftfed.strategies import FedDrift
from driftfed.strategies.catalogue import CATALOGUE, GROUPS, from_spec, label_of

VARIANTS = [
    "feddrift:window=1,max_models=2",
    "feddrift:start_apart=true,spawn=one",
    "ifca:every_round=false,window=1",
    "auto:sums_only=true",
]


@pytest.mark.parametrize("spec", [*CATALOGUE, *VARIANTS])
def test_every_strategy_passes_every_check(spec):
    assert check_strategy(spec) == list(CHECKS)


@pytest.mark.parametrize("spec", [*CATALOGUE, *VARIANTS])
def test_a_label_builds_the_same_strategy_again(spec):
    strategy = from_spec(spec, flip())
    assert from_spec(label_of(strategy, flip()), flip()) == strategy


def test_the_list_leads_with_a_few_and_names_every_other_in_its_group(cli):
    short, whole = (" ".join(cli(command).out.split()) for command in ("list", "list --all"))
    assert short.index("feddrift") < short.index("Ensembles: aue, aue-pc, kue")
    assert "A vote among" in whole
    assert "A vote among" not in short
    assert {entry["group"] for entry in cli("list --json").json["strategies"]} == set(GROUPS)


def test_a_name_takes_the_scenarios_threshold_unless_it_has_its_own():
    assert from_spec("feddrift", Scenario.named("sea-2")).delta == 0.04
    assert from_spec("feddrift:delta=0.3", Scenario.named("sea-2")).delta == 0.3
    assert from_spec("feddrift", flip()) == FedDrift(delta=0.1)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("fedavgg", "Did you mean 'fedavg'"),
        ("feddrift:delt=0.1", "Did you mean 'delta'"),
        ("feddrift:delta", "key=value"),
        ("feddrift:delta=2", "'delta' cannot be 2"),
        ("feddrift:delta=nan", "'delta' cannot be nan"),
        ("window:steps=1.5", "'steps' cannot be 1.5"),
        ("window:steps=1,steps=2", "twice"),
        ("oracle", "only on scenarios"),
        ("no_such_module:Thing", "cannot be imported"),
        ("json:JSONDecoder", "not a strategy"),
    ],
)
def test_a_bad_spec_is_explained(spec, cause):
    with pytest.raises(InputError, match=cause):
        from_spec(spec, unscaled(random_steps([[4], [4]])))
