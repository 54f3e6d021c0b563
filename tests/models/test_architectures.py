import sys

import pytest

from driftfed import InputError
from driftfed.models import CNN, ResNet
from driftfed.models.architectures import parse_model


@pytest.fixture(autouse=True)
def _work_in_the_tests_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))


@pytest.mark.parametrize("module", ["cnn", "resnet18", "linear"])
def test_a_users_module_may_have_the_name_of_a_built_in_model(own_module, module):
    own_module(f"{module}.py", "def MyNet():\n    return 'mine'\n")
    model = parse_model(f"{module}:MyNet")
    assert model.make() == "mine"
    assert str(model) == f"{module}:MyNet"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("resnet18:frozen", ResNet(18, frozen=True)),
        ("resnet18:Frozen", ResNet(18, frozen=True)),
        ("ResNet50:size=64, FROZEN", ResNet(50, frozen=True, size=64)),
        ("resnet18:frozen=false", ResNet(18)),
        ("cnn:kernel=5", CNN(kernel=5)),
    ],
)
def test_a_built_in_model_takes_its_settings(text, expected):
    assert parse_model(text) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("resnet18:frozn", "Did you mean 'frozen'"),
        ("cnn:MyNet", "no module cnn of your own"),
        ("mlp:wide", "needs the widths"),
    ],
)
def test_a_word_that_is_neither_a_setting_nor_the_users_code_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_model(text)
