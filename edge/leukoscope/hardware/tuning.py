"""libcamera's tuning for a Pi camera, made fit for a microscope.

No control switches these algorithms off. Left on, they adapt each frame's colour and contrast to what is in
it, so that the flat field, measured on bare glass, does not hold for a smear.
"""

import copy
import json
from pathlib import Path
from typing import Any

from leukoscope.errors import ConfigError

Tuning = dict[str, Any]

_SHADING, _CONTRAST = "rpi.alsc", "rpi.contrast"


def read_tuning(path: Path) -> Tuning:
    """The owner's tuning file."""
    try:
        tuning: Tuning = json.loads(path.read_bytes())
        without_adaptation(tuning)
    except OSError as error:
        raise ConfigError(f"cannot read camera.tuning_file {path}: {error.strerror}") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ConfigError(f"camera.tuning_file {path} is not a libcamera tuning in JSON ({error})") from None
    return tuning


def without_adaptation(tuning: Tuning) -> Tuning:
    """A copy in which colour shading and contrast no longer follow the picture."""
    steady = copy.deepcopy(tuning)
    _block(steady, _SHADING)["n_iter"] = 0
    _block(steady, _CONTRAST)["ce_enable"] = 0
    return steady


def without_lens(tuning: Tuning) -> Tuning:
    """A copy that no longer brightens and tints the corners for the module's own lens."""
    bare = copy.deepcopy(tuning)
    shading = _block(bare, _SHADING)
    shading["luminance_strength"] = 0
    # libcamera takes a missing table as all ones, in whichever size this Pi needs.
    for table in ("calibrations_Cr", "calibrations_Cb"):
        shading.pop(table, None)
    return bare


def _block(tuning: Tuning, name: str) -> dict[str, Any]:
    """Version 1 has the algorithms at its top, and version 2 in a list. One that is absent does not run."""
    holders = tuning.get("algorithms", [tuning])
    return next((holder[name] for holder in holders if name in holder), {})
