"""`leukoscope doctor`."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leukoscope.cli.loading import ask, interrupted_by_sigterm, prompt_focus, prompt_loading
from leukoscope.cli.options import add_json
from leukoscope.errors import InputError

if TYPE_CHECKING:
    from leukoscope.config.rig import Config
    from leukoscope.doctor.bug_report import BugReport


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The options of `doctor`."""
    parser.add_argument("--config", type=Path, metavar="RIG.toml", help="the rig whose hardware to check")
    parser.add_argument("--bench", action="store_true", help="also time locating and classifying cells")
    parser.add_argument(
        "--report", type=Path, metavar="FILE.zip", help="save one file to send with a bug report"
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    """Report each check as it is made, and exit with 1 if any failed."""
    from leukoscope.config.file import load_config
    from leukoscope.doctor.bug_report import BUG_REPORT
    from leukoscope.doctor.checks import examine
    from leukoscope.outputs import check_output

    if args.report:
        if args.report.suffix.lower() != ".zip":
            raise InputError(f"{args.report} must end in .zip")
        check_output(args.report, BUG_REPORT)
    findings = []
    for finding in examine(args.config):
        findings.append(finding)
        if not args.json:
            status = finding.status.upper() if finding.status == "failed" else finding.status
            print(f"{status:<8}{finding.check:<13}{finding.detail}", flush=True)
    passed = {finding.check for finding in findings if finding.status == "ok"}
    healthy = all(finding.status != "failed" for finding in findings)
    config = load_config(args.config) if "config" in passed else None
    outcome: dict[str, Any] = {"ok": healthy, "checks": [finding._asdict() for finding in findings]}
    # A missing camera does not spoil the timings.
    if args.bench and "model" in passed:
        outcome["bench"] = _bench(config, quiet=args.json)
    if args.json:
        print(json.dumps(outcome), flush=True)
    if args.report:
        _save_report(args.report, outcome, config, can_sweep={"stage", "light", "camera"} <= passed)
    return 0 if healthy else 1


def _bench(config: "Config | None", *, quiet: bool) -> dict[str, float]:
    from leukoscope.doctor.bench import BENCH_RIG, time_analysis
    from leukoscope.doctor.device import model_in_use

    times_ms = time_analysis(model_in_use(config))
    if not quiet:
        print("\nMedian times on this machine, for drawn fields of {} × {} px:".format(*BENCH_RIG.size_px))
        for name, time_ms in times_ms.items():
            step, unit = name.replace("_", " ").split(" ms ")
            print(f"  {step:<12}{time_ms:>8.1f} ms {unit}")
    return times_ms


def _save_report(path: Path, outcome: dict[str, Any], config: "Config | None", *, can_sweep: bool) -> None:
    from leukoscope.doctor.bug_report import BugReport
    from leukoscope.durable import write_durably

    report = BugReport(outcome, config)
    with report.gathering("sweep"):
        if not (config and can_sweep):
            raise InputError("the stage, light and camera must pass their checks first")
        _sweep(report, config)
    write_durably(path, report.zipped())
    for part, cause in report.left_out.items():
        print(f"Left out, or cut short: the {part} ({cause}).", file=sys.stderr)
    print("The bug report is saved. Look through it before you send it.", file=sys.stderr)


def _sweep(report: "BugReport", config: "Config") -> None:
    from leukoscope.doctor.sweep import open_as_it_is, sweep

    question = "Add a focus sweep? It needs a stained smear, moves the stage, and saves pictures of it. [y/N]"
    if ask(question) not in {"y", "yes"}:
        raise InputError("the operator declined it")
    with interrupted_by_sigterm(), open_as_it_is(config) as instrument:
        if instrument.loader:
            prompt_loading(instrument)
        else:
            prompt_focus(instrument)
            print(
                "Back the fine focus off until the cells blur. Then come through focus in steps.",
                file=sys.stderr,
            )
        report.add_sweep(sweep(instrument, lambda: ask("Enter takes a picture; ok ends the sweep >") != "ok"))
