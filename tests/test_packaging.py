import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

from leukoscope.service.mqtt.schemas import schema_files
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


def package_of(path):
    return path.relative_to(ROOT / "edge/leukoscope").parts[0].removesuffix(".py")


def test_each_package_imports_only_those_that_the_architecture_page_lists_before_it():
    table = (ROOT / "docs/architecture.md").read_text().split("## Packages")[1].split("\n## ")[0]
    order = [name for row in re.findall(r"^\| (.*?) \|", table, re.M) for name in re.findall(r"`(\w+)`", row)]
    for path in ROOT.glob("edge/leukoscope/**/*.py"):
        if not package_of(path).startswith("__"):
            assert package_of(path) in order, "add it to docs/architecture.md"
            used = {name.split(".")[1] for name in imports(path) if name.startswith("leukoscope.")}
            assert used <= set(order[: order.index(package_of(path)) + 1]), path


def test_all_sql_is_in_the_store():
    sql = re.compile(r"import sqlite3|\.execute(many|script)?\(")
    assert {package_of(path) for path in ROOT.glob("edge/**/*.py") if sql.search(path.read_text())} == {
        "store"
    }


def test_the_published_schemas_are_those_of_the_types():
    published = {path.name: path.read_text(encoding="utf-8") for path in ROOT.glob("docs/schemas/*")}
    assert published == schema_files(), "run: python -m leukoscope.service.mqtt.schemas docs/schemas"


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
