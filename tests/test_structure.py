"""Rules for the source that no linter checks."""

import ast
from collections import defaultdict
from functools import cache
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src/driftfed"
MODULES = {path.relative_to(SOURCE).as_posix(): ast.parse(path.read_bytes()) for path in sorted(SOURCE.rglob("*.py"))}
NAMED_TUPLE_MEMBERS = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}
ALLOWED = {"_exit", "_BatchNorm", "_support", "_typeshed", *NAMED_TUPLE_MEMBERS}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name != "_" and name not in ALLOWED


@cache
def nodes(tree, *kinds):
    return [node for node in ast.walk(tree) if isinstance(node, kinds)]


@cache
def members_of(kind):
    """Return the names that a class defines: in its body, or by assigning to an attribute of ``self``."""
    names = {node.name for node in kind.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    for statement in kind.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            names |= {node.id for node in nodes(statement, ast.Name) if isinstance(node.ctx, ast.Store)}
    stores = [node for node in nodes(kind, ast.Attribute) if isinstance(node.ctx, ast.Store)]
    return names | {node.attr for node in stores if ast.unparse(node.value) == "self"}


def used_from_elsewhere(tree):
    """Return the private names that a module imports, or takes from an object although none of its classes has them."""
    defined = {name for kind in nodes(tree, ast.ClassDef) for name in members_of(kind)}
    used = {node.attr for node in nodes(tree, ast.Attribute)} - defined
    for call in nodes(tree, ast.Call):
        if ast.unparse(call.func) in ("getattr", "setattr", "hasattr") and isinstance(call.args[1], ast.Constant):
            used |= {call.args[1].value} - defined
    for statement in nodes(tree, ast.Import, ast.ImportFrom):
        for path in [getattr(statement, "module", None) or "", *(alias.name for alias in statement.names)]:
            used.update(path.split("."))
    return set(filter(is_private, used))


def classes_by_name(modules):
    """Return each module that has a class of a name, with that class."""
    classes = defaultdict(list)
    for module, tree in modules.items():
        for kind in nodes(tree, ast.ClassDef):
            classes[kind.name].append((module, kind))
    return classes


def ancestors(kind, classes):
    """Yield the module and the class of each of a class's bases that is in the source, and of theirs."""
    for base in kind.bases:
        name = ast.unparse(base).partition("[")[0].rpartition(".")[2]
        for module, parent in classes.get(name, ()):
            if parent is not kind:
                yield module, parent
                yield from ancestors(parent, classes)


def trespasses(modules):
    """Return each private name that a module uses or overrides although it is another module's."""
    classes = classes_by_name(modules)
    found = set()
    for module, tree in modules.items():
        names = used_from_elsewhere(tree)
        for kind in nodes(tree, ast.ClassDef):
            touched = members_of(kind) | {node.attr for node in nodes(kind, ast.Attribute)}
            for home, parent in ancestors(kind, classes):
                if home != module:
                    names.update(filter(is_private, touched & members_of(parent)))
        found |= {f"{module}: {name}" for name in names}
    return sorted(found)


def test_no_module_touches_anothers_private_members():
    assert len(MODULES) > 100
    assert trespasses(MODULES) == []


def test_no_two_classes_share_a_public_name():
    homes = {name: [module for module, _ in found] for name, found in classes_by_name(MODULES).items()}
    shared = {name: modules for name, modules in homes.items() if len(modules) > 1 and not is_private(name)}
    assert shared == {}


@pytest.mark.parametrize(
    "code",
    [
        "from base import _hook",
        "import base._hook",
        "thing._hook()",
        "thing._hook = 1",
        "getattr(thing, '_hook')",
        "class Child(Base):\n def run(self): self._hook()",
        "class Child(Middle):\n def _hook(self): pass",
        "class Child(base.Base):\n def run(self): self._hook = 1",
    ],
)
def test_each_kind_of_trespass_is_found(code):
    base = "class Base:\n def _hook(self): pass\nclass Middle(Base):\n def run(self): self._hook()"
    assert trespasses({"base": ast.parse(base), "other": ast.parse(code)}) == ["other: _hook"]
