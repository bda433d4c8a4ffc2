"""`make bench`: the commands, the Python API, MQTT and the pages, on small and large inputs, in one table.

Inputs are drawn, from seeds that nothing was tuned on. `--tenfold` adds training on 70,000 cells.
It needs Mosquitto and GNU time.
"""

import argparse
import os
import queue
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from leukoscope import api  # isort: skip (before OpenCV and onnxruntime)

import cv2
import numpy as np

from brokers import Mosquitto
from devices import DEVICE, Client, Served, rig_file
from leukoscope.cli.main import COMMANDS
from leukoscope.model.classifier import SHIPPED_MODEL
from leukoscope.service.deploy.envelope import public_key_text
from leukoscope.simulator.patches import drawn_patches
from leukoscope.simulator.rigs import LEADSCREW
from leukoscope.simulator.smear import Smear
from leukoscope.simulator.virtual import VirtualMicroscope
from leukoscope_trainer.cli.main import COMMANDS as TRAINER_COMMANDS
from leukoscope_trainer.deployment import create_key
from pages import desk, paged_device, stored_slide
from review import fill, slide

SEED = 9001
BIN = Path(sys.executable).parent


def row(what, size, seconds, peak_mb=None):
    print(f"| {what} | {size} | {seconds:.3f} | {f'{peak_mb:.0f}' if peak_mb else ''} |", flush=True)


def command(words, cores=None):
    """Seconds from a cold start, and the peak memory of the largest process in MB."""
    pinned = (
        ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))]
        if cores
        else []
    )
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [
                *pinned,
                "/usr/bin/time",
                "--format=%M",
                f"--output={cache}/peak",
                BIN / words[0],
                *map(str, words[1:]),
            ],
            stdout=output,
            stderr=output,
            env={**os.environ, "XDG_CACHE_HOME": cache},
        )
        if process.wait():
            output.seek(0)
            sys.exit(f"{words} failed: {output.read().decode()[-500:]}")
        return time.perf_counter() - start, int(Path(cache, "peak").read_text()) / 1000


def timed(size, *words, cores=None, repeats=1):
    runs = [command(words, cores) for _ in range(repeats)]
    row(f"`{words[0]} {words[1]}`", size, *map(statistics.median, zip(*runs, strict=True)))


def median_s(work, repeats):
    def once():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return statistics.median(once() for _ in range(repeats))


def save_cells(folder, count):
    """Pictures of 360 px, like an analyser's. Each drawn cell comes back in other turns and stains."""
    rng, drawn = np.random.default_rng(SEED), list(drawn_patches(min(60, count // 10 + 1), SEED))
    drawn = [(label, patch) for label, patch in drawn if label != "artefact"]  # some are fields, not cells
    for index in range(count):
        label, patch = drawn[index * len(drawn) // count]
        turn = cv2.getRotationMatrix2D((90, 90), rng.uniform(0, 360), 2) + np.array([[0, 0, 90], [0, 0, 90]])
        stained = cv2.LUT(patch, (255 * np.linspace(0, 1, 256) ** rng.uniform(0.85, 1.15)).astype(np.uint8))
        (folder / label).mkdir(parents=True, exist_ok=True)
        image = cv2.warpAffine(stained, turn, (360, 360), borderMode=cv2.BORDER_REFLECT)
        cv2.imwrite(str(folder / label / f"{index}.jpg"), image)
    return folder


def save_fields(folder, fields, count):
    folder.mkdir()
    files = [cv2.imencode(".jpg", field)[1].tobytes() for field in fields]
    for index in range(count):
        (folder / f"{index}.jpg").write_bytes(files[index % len(files)])
    return folder


def images(root):
    cells = save_cells(root / "cells", 2000)
    one = next(cells.glob("neutrophil/*"))
    timed("1 cell", "leukoscope", "classify", one, repeats=5)
    rig = replace(LEADSCREW, start_defocus_um=0)
    fields = [VirtualMicroscope(rig, Smear(SEED + index), index).render() for index in range(30)]
    usual = save_fields(root / "300", fields, 300)
    timed("1 field of 2 MP", "leukoscope", "count", usual / "0.jpg", repeats=5)
    for cores in (1, 2):
        timed(f"2,000 cells, cores: {cores}", "leukoscope", "classify", cells, cores=cores)
        timed(f"300 fields, cores: {cores}", "leukoscope", "count", usual, cores=cores)
    timed("3,000 fields", "leukoscope", "count", save_fields(root / "3000", fields, 3000))
    for size, image in (("12", cv2.resize(fields[0], (4056, 3040))), ("100", np.tile(fields[0], (7, 7, 1)))):
        timed(f"1 field of {size} MP", "leukoscope", "count", save_fields(root / size, [image], 1))
    model, cell = api.load_model(), api.read_image(one)
    row("`api.load_model`", "", median_s(api.load_model, 5))
    row("`api.classify`", "1 cell", median_s(lambda: api.classify(cell, model), 50))
    row("`api.count`", "1 field of 2 MP", median_s(lambda: api.count(fields[0], model), 10))
    timed("2,000 cells", "leukoscope-train", "evaluate", cells)


def training(root, tenfold):
    out = ("--out", root / "model.lkm")
    small = save_cells(root / "110", 110)
    timed("110 cells", "leukoscope-train", "adapt", small, *out)
    timed(
        "110 cells, 1 recipe",
        "leukoscope-train",
        "study",
        small,
        "--recipes",
        "ofast",
        "--out",
        root / "study.html",
    )
    timed("110 cells", "leukoscope-train", "fit", small, *out)
    for count in (7000, 70_000) if tenfold else (7000,):
        timed(f"{count:,} cells", "leukoscope-train", "fit", save_cells(root / str(count), count), *out)


def instrument(root):
    for target in (10, 100):
        timed(f"{target} cells", "leukoscope", "demo", "--seed", SEED, "--target", target)
    rig = ("--config", rig_file(root))
    timed("small simulated rig", "leukoscope", "doctor", *rig)
    timed(
        "simulated rig",
        "leukoscope",
        "calibrate",
        "--config",
        rig_file(root, device="other", simulator={"rig": "leadscrew"}),
    )
    timed("100 cells, small simulated rig", "leukoscope", "scan", *rig, "--target", 100, "--sample-id", "S-1")
    (root / "manual.csv").write_text("sample,neutrophils,lymphocytes,monocytes,total\nS-1,60,30,10,100\n")
    timed("1 sample", "leukoscope", "agree", root / "manual.csv", *rig)


def service(root, scans):
    root.mkdir()
    keys = {"trusted_keys": [public_key_text(create_key(root / "key.pem"))]}
    with (
        Mosquitto(root) as broker,
        Client(broker.broker) as client,
        paged_device(root, broker, deploy=keys) as device,
    ):
        client.wait_online()
        replies = queue.Queue()
        client.connection.subscribe(f"leukoscope/{DEVICE}/reply", replies.put)
        client.ask("status")

        def round_trip():
            command_id = client.send("status")
            while command_id.encode() not in replies.get(timeout=10).payload:
                pass

        fill(device.controller.store, scans, 200)
        scan_id, _ = stored_slide(device.controller.store, slide(200))
        size = f"{scans:,} scans stored"
        row("MQTT `status` and its reply", size, median_s(round_trip, 30))
        pages = ["/", "/scans", "/teach", "/api/teach", "/scans/ID", "/api/scans/ID"]
        pages += ["/scans/ID/trail", "/scans/ID/report.html"]
        for page in pages:
            address = device.page_address.rstrip("/") + page.replace("ID", scan_id)
            row(
                f"GET `{page}`",
                size,
                median_s(lambda address=address: urllib.request.urlopen(address).read(), 5),
            )
        signed, _ = stored_slide(device.controller.store, ["neutrophil"] * 200)
        desk(device.controller.store, signed).sign()
        rig, where = ("--config", root / f"{DEVICE}.toml"), ("--broker", broker.address)
        timed(f"200 cells, {size}", "leukoscope", "export", root / "export", *rig)
        timed(size, "leukoscope", "users", "list", *rig)
        timed("`--once`, which listens for 2 s", "leukoscope", "watch", "--once", *where)
        timed(
            "1 device",
            "leukoscope-train",
            "deploy",
            SHIPPED_MODEL,
            "--device",
            DEVICE,
            "--key",
            root / "key.pem",
            *where,
        )
    start = time.perf_counter()
    with Served(rig_file(root)):
        row("`leukoscope serve`, until ready", size, time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenfold", action="store_true")
    tenfold = parser.parse_args().tenfold
    print("| What | Input | Seconds | Peak MB |\n|---|---|---|---|")
    helps = [["leukoscope", name, "--help"] for name in COMMANDS]
    helps += [["leukoscope-train", name, "--help"] for name in TRAINER_COMMANDS]
    row("`--help`", f"slowest of {len(helps)} commands", *max(min(command(w), command(w)) for w in helps))
    with tempfile.TemporaryDirectory() as folder:
        images(Path(folder))
        training(Path(folder), tenfold)
        instrument(Path(folder))
        for scans in (10, 10_000):
            service(Path(folder, f"service{scans}"), scans)


if __name__ == "__main__":
    main()
