"""The manual's commands run, and its links lead somewhere."""

import argparse
import importlib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from pictures import save_classes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
PACKAGES = {"leukoscope": "leukoscope.cli", "leukoscope-train": "leukoscope_trainer.cli"}


def blocks(page, language=r"\w*"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def shown_commands():
    for page in PAGES:
        for line in "\n".join(blocks(page, "(?:sh|console|bash)")).replace("\\\n", " ").splitlines():
            if found := re.match(r"(?:\$ )?(?:\S*/)?(leukoscope(?:-train)? [^|>&]*)", line):
                yield shlex.split(found[1], comments=True)


@pytest.mark.parametrize("words", list(shown_commands()), ids=" ".join)
def test_every_command_shown_is_understood(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parser = argparse.ArgumentParser(allow_abbrev=False)
    importlib.import_module(f"{PACKAGES[words[0]]}.{words[1]}").add_arguments(parser)
    assert parser.parse_known_args(words[2:])[1] == []


@pytest.mark.parametrize(
    ("page", "made"),
    [("counting.md", ["report.html", "marked"]), ("training.md", ["site.lkm", "mine.lkm", "confusion.png"])],
)
def test_a_page_runs_as_written(page, made, data, tmp_path):
    for folder, seed in (("my-cells", 1), ("other-cells", 2)):
        save_classes(tmp_path / folder, ["neutrophil", "lymphocyte"], 6, seed)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "LEUKOSCOPE_DATA": str(data)}
    subprocess.run(
        ["sh", "-ec", "".join(blocks(ROOT / "docs" / page, "sh"))], cwd=tmp_path, env=environment, check=True
    )
    assert all((tmp_path / name).exists() for name in made)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings]
