"""Running every recipe on the same folds, through joblib, and keeping each fold's result as it comes."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from math import ceil
from pathlib import Path
from typing import NamedTuple

import joblib
import sklearn

import leukoscope.model
from leukoscope.durable import write_durably
from leukoscope.errors import InputError
from leukoscope.model.features import EMBEDDING
from leukoscope.model.recipe import Recipe
from leukoscope.progress import progress
from leukoscope_trainer import data, training
from leukoscope_trainer.data.cells import Cells, Mask
from leukoscope_trainer.data.folds import folds
from leukoscope_trainer.study.trial import Trial, run_trial
from leukoscope_trainer.training.measure import cache_folder, code_version, measure_cells

_TRIALS_PER_WORKER = 2


class Plan(NamedTuple):
    """The cells that each fold tests."""

    folds: list[Mask]
    halves: list[Mask]
    """The ten folds of the 5×2cv test, or none."""

    @property
    def tests(self) -> list[Mask]:
        """The folds, then the halves."""
        return self.folds + self.halves


def plan_study(cells: Cells, count: int, seed: int, *, five_by_two: bool) -> Plan:
    """Raise InputError unless the cells can be cut as asked."""

    def cut(count: int, seed: int) -> list[Mask]:
        if len(tests := folds(cells.labels, cells.groups, count, seed)) < count:
            raise InputError(
                f"{len(cells.labels)} cells in {len(set(cells.groups))} groups cannot make {count} folds that "
                "each leave two classes to train on; give more patients or fewer --folds"
            )
        return tests

    repeats = range(1, 6) if five_by_two else ()
    return Plan(cut(count, seed), [half for repeat in repeats for half in cut(2, (seed + repeat) % 2**32)])


def run_study(
    cells: Cells, recipes: Sequence[Recipe], plan: Plan, seed: int, embedding_onnx: bytes | None = None
) -> dict[str, list[Trial]]:
    """Each recipe's trials, in the order of `plan.tests`. Those that an earlier run finished are not repeated."""
    common = joblib.hash((list(cells.patches), cells.labels, cells.groups, seed, _trial_code_version()))

    def path(recipe: Recipe, test: Mask) -> Path:
        network = embedding_onnx if any(block.kind == EMBEDDING for block in recipe.blocks) else None
        key = joblib.hash((common, json.dumps(asdict(recipe)), test, network))
        return cache_folder() / "trials" / f"{key}.json"

    def missing(recipe: Recipe) -> list[Mask]:
        return [test for test in plan.tests if not path(recipe, test).exists()]

    def run(wave: Sequence[Recipe]) -> Iterator[None]:
        measured = [
            measure_cells(cells, recipe.blocks, recipe.copies, seed, embedding_onnx) for recipe in wave
        ]
        work = [
            (measurements, recipe, test)
            for measurements, recipe in zip(measured, wave, strict=True)
            for test in missing(recipe)
        ]
        trials = joblib.Parallel(n_jobs=-1, batch_size=1, return_as="generator")(
            joblib.delayed(run_trial)(measurements, cells.labels, cells.groups, test, recipe, seed)
            for measurements, recipe, test in work
        )
        for (_, recipe, test), trial in zip(work, trials, strict=True):
            write_durably(path(recipe, test), json.dumps(trial._asdict()).encode())
            yield

    # Descriptors are large, so only as many recipes are held at once as it takes to keep the workers busy.
    unfinished = [recipe for recipe in recipes if missing(recipe)]
    at_once = ceil(_TRIALS_PER_WORKER * joblib.effective_n_jobs(-1) / len(plan.tests))
    waves = (unfinished[start : start + at_once] for start in range(0, len(unfinished), at_once))
    total = sum(len(missing(recipe)) for recipe in unfinished)
    for _ in progress((done for wave in waves for done in run(wave)), "folds", total):
        pass
    return {
        recipe.name: [Trial(**json.loads(path(recipe, test).read_bytes())) for test in plan.tests]
        for recipe in recipes
    }


def _trial_code_version() -> str:
    folders = [Path(package.__file__ or "").parent for package in (leukoscope.model, data, training)]
    sources = [source for folder in folders for source in sorted(folder.glob("*.py"))]
    return str(sklearn.__version__) + code_version(*sources, Path(__file__).with_name("trial.py"))
