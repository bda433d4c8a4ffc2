"""A calibration in the few figures that a person can judge."""

import math
from typing import Any

import numpy as np

from leukoscope.instrument.calibration.file import Calibration
from leukoscope.scan.microscope import Geometry


def summarise(calibration: Calibration) -> dict[str, Any]:
    """The figures, as `--json` prints them."""
    (a, b), (c, d) = calibration.camera_to_stage
    um_per_px = Geometry(calibration.camera_to_stage).um_per_px
    green = np.array(calibration.glass)[..., 1]
    return {
        "um_per_px": round(um_per_px, 4),
        "field_um": [round(side * calibration.usable_share * um_per_px) for side in calibration.size_px],
        "usable_share": round(calibration.usable_share, 2),
        "rotation_deg": round(math.degrees(math.atan2(-b, d)), 2),
        "mirrored": a * d < b * c,
        "backlash_um": [round(backlash, 1) for backlash in calibration.backlash],
        "exposure": {**calibration.exposure._asdict(), "controls": dict(calibration.exposure.controls)},
        "least_light": round(float(green.min() / green.max()), 2),
        "least_saturation": round(float(np.min(calibration.saturation)), 2),
        "sweep_um_per_s": round(calibration.pace.um_per_s) if calibration.pace else None,
        "why_no_sweep": calibration.why_no_pace or None,
    }


def summary_text(calibration: Calibration) -> str:
    """The same for a terminal, without what this rig has no means to measure."""
    figures = summarise(calibration)
    rows = {
        "scale": "{um_per_px} µm/px",
        "field": "{field_um[0]} × {field_um[1]} µm, {usable_share:.0%} of the frame's width and height",
        "edges": "{least_light:.0%} of the light and {least_saturation:.0%} of the colour, before correction",
    }
    if calibration.rig["camera"]["driver"] != "simulated":
        rows["exposure"] = "{exposure[time_us]} µs, red × {exposure[red_gain]}, blue × {exposure[blue_gain]}"
    if calibration.rig["stage"]["driver"] != "manual":
        rows["camera"] = "turned {rotation_deg}°" + (", mirrored" if figures["mirrored"] else "")
        rows["backlash"] = "X {backlash_um[0]}, Y {backlash_um[1]}, Z {backlash_um[2]} µm"
        rows["scans"] = (
            "image in motion, at {sweep_um_per_s} µm/s"
            if calibration.pace
            else "stop at each field: {why_no_sweep}"
        )
    return "\n".join(f"{name:<10}{row.format(**figures)}" for name, row in rows.items())
