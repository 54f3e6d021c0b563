"""The examples in the manual run, in the order in which each page gives them."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest

from driftfed import check_strategy

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```(python|toml|sh)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
@pytest.mark.usefixtures("blank_figures")
def test_the_examples_run(page, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "page", module := types.ModuleType("page"))
    for kind, code in examples(page):
        if kind == "python":
            exec(compile(code, page.name, "exec"), vars(module))
        elif kind == "toml":
            Path(code.splitlines()[0].removeprefix("# ")).write_text(code)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                answer = cli(*map(Path, arguments))
                assert (program, answer.status) == ("driftfed", 0), answer.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_site_builds_with_every_anchor_and_can_be_searched(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "mkdocs.yml", tmp_path)
    command = [sys.executable, "-m", "zensical", "build", "--strict"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "tables/#large-tables" in (tmp_path / "dist/manual/search.json").read_text()


def test_the_sites_menu_has_every_page():
    in_menu = re.findall(r"\S+\.md$", (ROOT / "mkdocs.yml").read_text(), re.MULTILINE)
    assert sorted(ROOT / "docs" / name for name in in_menu) == PAGES[1:]


def test_the_example_strategy_passes_the_checks(cli):
    assert len(check_strategy(f"{ROOT}/examples/fresh_or_stale.py:FreshOrStale")) == 7


def test_the_reference_is_that_of_this_code():
    for page, write in runpy.run_path(ROOT / "docs/reference/write.py")["PAGES"].items():
        assert (ROOT / "docs/reference" / page).read_text(encoding="utf-8") == write(), "run docs/reference/write.py"
