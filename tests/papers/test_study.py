import json
import socket
from dataclasses import replace
from html.parser import HTMLParser

import joblib
import numpy as np
import pytest

import needs
from leukoscope_trainer.cli.main import main
from leukoscope_trainer.data.cells import Cells
from leukoscope_trainer.study import cluster, protocol, trial
from leukoscope_trainer.study.protocol import plan_study, run_study
from leukoscope_trainer.training import measure, space
from leukoscope_trainer.training.recipes import RECIPES
from pictures import drawn, save_classes

LABELS = ("basophil", "lymphocyte", "neutrophil")
PER_CLASS = 6
QUICK = [replace(RECIPES["lus"], blocks=(replace(RECIPES["lus"].blocks[0], words=10),)), RECIPES["geometry"]]


@pytest.fixture(autouse=True)
def in_this_process_from_an_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with joblib.parallel_config(backend="sequential"):
        yield


@pytest.fixture(scope="module")
def cells():
    patches = [patch for label in LABELS for patch in drawn(label, PER_CLASS)]
    return Cells(patches, np.repeat(LABELS, PER_CLASS), np.tile(list("abcdef"), len(LABELS)))


@pytest.fixture
def folder(tmp_path):
    return save_classes(tmp_path / "cells", LABELS, PER_CLASS)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def study(capfd, folder, *options):
    status = main(["study", str(folder), "--out", str(folder.parent / "study.html"), *options])
    return status, *capfd.readouterr()


def answers(trials):
    return {name: [one.answers for one in some] for name, some in trials.items()}


def test_a_study_writes_one_whole_report(folder, capfd):
    odd = "<script>$x"
    (folder / "basophil").rename(folder / odd)
    options = ["--recipes", "ofast,geometry", "--folds", "3", "--five-by-two", "--search", "none", "--json"]
    status, out, _ = study(capfd, folder, *options)
    document = json.loads(out)
    assert status == 0
    for row in document["recipes"].values():
        assert row["accuracy"] == pytest.approx(np.trace(row["confusion"]) / 18)
        assert np.sum(row["confusion"], axis=1).tolist() == [PER_CLASS] * 3
    assert document["recipes"]["geometry"]["accuracy"] > 0.7
    assert document["comparisons"][0]["five_by_two"].keys() == {"t", "p"}

    page = Page((folder.parent / "study.html").read_text(encoding="utf-8"))
    # Three charts, two confusion matrices, and four galleries of three cells.
    assert len(page.addresses) == 3 + 2 + 4 * 3
    assert all(address.startswith("data:image/") for address in page.addresses)
    assert "script" not in page.tags
    assert all(words in page.text for words in (odd, "5×2cv", "Points of ofast", "Outlines"))


def test_a_study_with_the_shipped_network_says_what_it_has_seen(folder, capfd):
    options = ["--recipes", "default", "--classes", "Lymphocytes", "NEU", "--folds", "2"]
    status, out, _ = study(capfd, folder, *options)
    report = (folder.parent / "study.html").read_text(encoding="utf-8")
    assert status == 0
    assert all("has seen the public train folders" in text for text in (out, report))
    assert "basophil" not in Page(report).text


def test_nothing_is_learnt_from_the_tested_cells(cells, monkeypatch):
    seen = {}

    def watch(module, name, count):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: seen.update({name: count(args[0])}) or real(*args))

    watch(space, "fit_vocabulary", len)
    watch(space, "fit_projection", lambda parts: len(parts[0]))
    watch(trial, "searched", len)
    watch(trial, "fit_balanced_svm", len)
    run_study(cells, QUICK[:1], plan_study(cells, 3, 0, five_by_two=False), 0)
    assert list(seen.values()) == [12] * 4


def test_patients_stay_together_in_every_fold(cells):
    plan = plan_study(cells, 3, 0, five_by_two=True)
    assert (len(plan.folds), len(plan.halves)) == (3, 10)
    assert not any(set(cells.groups[test]) & set(cells.groups[~test]) for test in plan.tests)
    assert all(
        (first ^ second).all() for first, second in zip(plan.halves[::2], plan.halves[1::2], strict=True)
    )
    assert len({half.tobytes() for half in plan.halves}) > 2


def test_an_interrupted_study_resumes_without_measuring_again(cells, monkeypatch, tmp_path):
    plan, calls = plan_study(cells, 3, 0, five_by_two=False), []

    def interrupted_once(*args):
        calls.append(args[4].name)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return trial.run_trial(*args)

    with monkeypatch.context() as patch:
        patch.setattr(protocol, "run_trial", interrupted_once)
        with pytest.raises(KeyboardInterrupt):
            run_study(cells, QUICK, plan, 0)
        patch.setattr(measure, "measurer", None)
        resumed = run_study(cells, QUICK, plan, 0)
    assert calls[5:] == ["geometry"] * 2
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
    assert answers(resumed) == answers(run_study(cells, QUICK, plan, 0))


def test_changed_labels_are_not_answered_from_the_cache(cells):
    plan = plan_study(cells, 2, 0, five_by_two=False)
    run_study(cells, QUICK[1:], plan, 0)
    again = run_study(replace(cells, labels=np.char.upper(cells.labels)), QUICK[1:], plan, 0)
    assert all(answer.isupper() for answer in again["geometry"][0].answers)


def test_a_dask_cluster_does_the_work_and_gives_the_same_answers(cells, monkeypatch, tmp_path):
    try:
        from distributed import LocalCluster
    except ModuleNotFoundError:
        needs.missing("the cluster extra is not installed")
    plan = plan_study(cells, 3, 0, five_by_two=False)
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    workers = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "local_directory": tmp_path}
    with LocalCluster(**loopback, **workers, scheduler_kwargs={"dashboard": False}) as local:
        with cluster.on_cluster(local.scheduler_address):
            spread = run_study(cells, QUICK, plan, 0)
        assert sum(worker.state.executed_count for worker in local.workers.values()) >= 6
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
    assert answers(spread) == answers(run_study(cells, QUICK, plan, 0))


def test_a_scheduler_that_does_not_answer_is_named(folder, capfd, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        status, _, err = study(capfd, folder, "--dask", f"127.0.0.1:{deaf.getsockname()[1]}")
    assert (status, len(err.splitlines())) == (1, 1)
    assert "no Dask scheduler answers" in err or "cluster extra" in err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--folds", "7"], "cannot make 7 folds"),
        (["--classes", "blast", "lymphocyte"], "holds no blast"),
        (["--classes", "lymphocyte"], "needs at least 2 classes"),
        (["--recipes", ","], "--recipes names nothing"),
        (["--recipes", "geometry", "--as-published"], "no published settings"),
    ],
)
def test_a_study_that_cannot_run_says_why(folder, capfd, options, cause):
    status, _, err = study(capfd, folder, *options)
    assert (status, len(err.splitlines())) == (1, 1)
    assert cause in err
    assert not (folder.parent / "study.html").exists()
