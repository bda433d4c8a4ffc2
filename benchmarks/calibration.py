"""The worst errors of `leukoscope calibrate` on virtual rigs with a turned or mirrored camera."""

import argparse
import dataclasses

import numpy as np
from scan_calibrated import measured_calibration

from leukoscope.instrument.calibration.summary import summarise
from leukoscope.simulator.optics import MOUNTS
from leukoscope.simulator.rigs import RIGS


def errors(name: str, seed: int) -> list[float]:
    """Of the scale in %, the rotation in degrees, and the backlash of XY and of Z in µm."""
    rng = np.random.default_rng(seed)
    rig = dataclasses.replace(RIGS[name], rotation_deg=rng.uniform(-170, 170), mirrored=bool(seed % 2))
    figures = summarise(measured_calibration(rig, MOUNTS[seed // 2 % 2], seed))
    if figures["mirrored"] != rig.mirrored:
        raise SystemExit(f"{name}, seed {seed}: the mirroring is wrong")
    x, y, z = np.abs(np.subtract(figures["backlash_um"], rig.backlash))
    scale = 100 * abs(figures["um_per_px"] / rig.um_per_px - 1)
    return [scale, abs(figures["rotation_deg"] - rig.rotation_deg), max(x, y), z]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4)
    seeds = range(parser.parse_args().seeds)
    print("| Simulated rig | Scale | Rotation | Backlash, X and Y | Backlash, Z |\n|---|---|---|---|---|")
    for name in ("leadscrew", "flexure"):
        worst = np.max([errors(name, seed) for seed in seeds], axis=0)
        print("| `{}` | {:.2f}% | {:.2f}° | {:.1f} µm | {:.1f} µm |".format(name, *worst), flush=True)


if __name__ == "__main__":
    main()
