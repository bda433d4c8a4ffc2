"""`leukoscope doctor`."""

import argparse
import json
from pathlib import Path
from typing import Any

from leukoscope.cli.options import add_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The options of `doctor`."""
    parser.add_argument("--config", type=Path, metavar="RIG.toml", help="the rig whose hardware to check")
    parser.add_argument("--bench", action="store_true", help="also time locating and classifying cells")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    """Report each check as it is made, and exit with 1 if any failed."""
    from leukoscope.doctor.checks import examine

    findings = []
    for finding in examine(args.config):
        findings.append(finding)
        if not args.json:
            status = finding.status.upper() if finding.status == "failed" else finding.status
            print(f"{status:<8}{finding.check:<13}{finding.detail}", flush=True)
    statuses = {finding.check: finding.status for finding in findings}
    healthy = "failed" not in statuses.values()
    report: dict[str, Any] = {"ok": healthy, "checks": [finding._asdict() for finding in findings]}
    # A missing camera does not spoil the timings.
    if args.bench and statuses.get("model") == "ok":
        report["bench"] = _bench(args.config if statuses["config"] == "ok" else None, quiet=args.json)
    if args.json:
        print(json.dumps(report))
    return 0 if healthy else 1


def _bench(config_path: Path | None, *, quiet: bool) -> dict[str, float]:
    from leukoscope.config.file import load_config
    from leukoscope.doctor.bench import BENCH_RIG, time_analysis
    from leukoscope.doctor.device import model_in_use

    times_ms = time_analysis(model_in_use(load_config(config_path) if config_path else None))
    if not quiet:
        print("\nMedian times on this machine, for drawn fields of {} × {} px:".format(*BENCH_RIG.size_px))
        for name, time_ms in times_ms.items():
            step, unit = name.replace("_", " ").split(" ms ")
            print(f"  {step:<12}{time_ms:>8.1f} ms {unit}")
    return times_ms
