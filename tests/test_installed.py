"""The wheel, installed away from the checkout, where the development tools cannot be imported."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
DEMO = """
import sys
sys.modules.update(dict.fromkeys(["torch", "pandas", "pyarrow", "pytest"]))
import driftfed.cli
assert driftfed.cli.__file__.startswith(sys.argv[1])
driftfed.cli.main(["demo", "--json"])
"""


def test_the_demo_runs_from_a_wheel_without_pytorch(tmp_path):
    site = tmp_path / "site"
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site]
    subprocess.run([*install, *tmp_path.glob("*.whl")], check=True, capture_output=True)
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, "-c", DEMO, site], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Compiling" in done.stderr
    assert len(json.loads(done.stdout)["results"]) > 3
    assert (tmp_path / "runs/demo/report.html").exists()
    assert (site / "driftfed/py.typed").exists()
