"""The checks, in order. Heavy libraries are imported only once they are known to import."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from leukoscope.config.file import load_config
from leukoscope.config.rig import Config
from leukoscope.doctor.access import check_devices, check_disk
from leukoscope.doctor.imports import RUNTIME_MODULES, check_import, driver_modules
from leukoscope.errors import ConfigError, LeukoscopeError


class Finding(NamedTuple):
    """A failure's detail names its cause and its remedy."""

    check: str
    status: Literal["ok", "failed", "skipped"]
    detail: str


def examine(config_path: Path | None) -> Iterator[Finding]:
    """Every check that can be made. One failure does not end the others, and nothing moves."""
    config = None
    if config_path is None:
        yield Finding("config", "skipped", "give --config to check the hardware, disk and broker too")
    else:
        try:
            config = load_config(config_path)
            yield Finding("config", "ok", str(config_path))
        except ConfigError as error:
            yield Finding("config", "failed", str(error))
    runtime_works = True
    for module in [*RUNTIME_MODULES, *(driver_modules(config) if config else ())]:
        finding = _run(module.partition(".")[0], partial(check_import, module))
        runtime_works &= finding.status == "ok" or module not in RUNTIME_MODULES
        yield finding
    if config:
        yield _run("permissions", partial(check_devices, config))
        yield _run("disk", partial(check_disk, config))
    if runtime_works:
        yield from _examine_runtime(config)
    else:
        yield Finding("the rest", "skipped", "mend the libraries first")


def _examine_runtime(config: Config | None) -> Iterator[Finding]:
    from leukoscope.doctor.device import Trial, check_broker, check_model
    from leukoscope.service.lis.links import check_link
    from leukoscope.store.integrity import check_store

    yield _run("model", partial(check_model, config))
    if config:
        yield _run("store", partial(check_store, config.state_dir))
        with Trial(config) as trial:
            yield _run("calibration", trial.calibration)
            yield _run("stage", trial.stage)
            yield _run("light", trial.light)
            yield _run("camera", trial.camera)
        if config.mqtt:
            yield _run("broker", partial(check_broker, config.mqtt))
        else:
            yield Finding("broker", "skipped", "the rig file has no [mqtt] table")
        if config.lis:
            yield _run("LIS", partial(check_link, config.lis))


def _run(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, "ok", check())
    except (LeukoscopeError, OSError) as error:
        return Finding(name, "failed", str(error))
