import ast
import json
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import cv2
import pytest

from pictures import field_of

ROOT = Path(__file__).parents[1]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


def test_the_runtime_imports_nothing_of_the_trainer():
    used = {name.split(".")[0] for path in ROOT.glob("edge/**/*.py") for name in imports(path)}
    assert "cv2" in used
    assert not used & {"leukoscope_trainer", "sklearn", "scipy", "torch", "matplotlib", "onnx", "joblib"}


def test_imports_between_packages_run_one_way():
    uses = defaultdict(set)
    for path in ROOT.glob("edge/leukoscope/**/*.py"):
        package = path.relative_to(ROOT / "edge/leukoscope").parts[0].removesuffix(".py")
        uses[package] |= {name.split(".")[1] for name in imports(path) if name.startswith("leukoscope.")}
        uses[package].discard(package)
    order = list(TopologicalSorter(uses).static_order())
    assert order.index("hardware") < order.index("scan") < order.index("service") < order.index("cli")


def test_vision_and_the_model_depend_on_nothing_above_them():
    for package, allowed in (("vision", set()), ("model", {"vision", "domain"})):
        names = [name for path in ROOT.glob(f"edge/leukoscope/{package}/**/*.py") for name in imports(path)]
        assert {name.split(".")[1] for name in names if name.startswith("leukoscope.")} <= {
            package,
            "errors",
            *allowed,
        }


@pytest.mark.acceptance
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_counts_and_runs_the_demo_outside_the_checkout(tmp_path, source):
    def run(program, *words):
        return subprocess.check_output([tmp_path / "env/bin" / program, *words], cwd=tmp_path, text=True)

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    url = f"git+file://localhost{ROOT}"  # older pips want a host
    if source == "wheel":
        run("pip", "wheel", "--no-deps", ROOT)
        url = next(tmp_path.glob("*.whl")).as_uri()
    run("pip", "install", f"leukoscope @ {url}")
    assert not {"scikit-learn", "torch", "scipy"} & {
        line.split("==")[0] for line in run("pip", "freeze").split()
    }
    cv2.imwrite(str(tmp_path / "field.png"), field_of("neutrophil", "lymphocyte"))
    assert json.loads(run("leukoscope", "count", "field.png", "--json"))["total"] == 2
    run("pip", "install", f"leukoscope[demo] @ {url}")
    assert json.loads(run("leukoscope", "demo", "--target", "10", "--json"))["status"] == "complete"
