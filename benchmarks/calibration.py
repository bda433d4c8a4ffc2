"""The worst errors of `leukoscope calibrate` on virtual rigs with a turned or mirrored camera."""

import argparse
import dataclasses
import io
import json
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np

from leukoscope.cli.main import main as leukoscope
from leukoscope.simulator.rigs import RIGS


def errors(name: str, seed: int) -> list[float]:
    """Of the scale in %, the rotation in degrees, and the backlash of XY and of Z in µm."""
    rng = np.random.default_rng(seed)
    rig = dataclasses.replace(RIGS[name], rotation_deg=rng.uniform(-170, 170), mirrored=bool(seed % 2))
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(RIGS, {name: rig}):
        path = Path(folder, "rig.toml")
        path.write_text(
            'version = 1\nstate_dir = "."\ncamera.driver = "simulated"\nstage.driver = "simulated"\n'
            f'simulator = {{ rig = "{name}", seed = {seed} }}'
        )
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as messages:
            if leukoscope(["calibrate", "--config", str(path), "--json"]):
                raise SystemExit(f"{name}, seed {seed}: {messages.getvalue()}")
    figures = json.loads(output.getvalue())
    if figures["mirrored"] != rig.mirrored:
        raise SystemExit(f"{name}, seed {seed}: the mirroring is wrong")
    x, y, z = np.abs(np.subtract(figures["backlash_um"], rig.backlash))
    scale = 100 * abs(figures["um_per_px"] / rig.um_per_px - 1)
    return [scale, abs(figures["rotation_deg"] - rig.rotation_deg), max(x, y), z]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    print("| Simulated rig | Scale | Rotation | Backlash, X and Y | Backlash, Z |\n|---|---|---|---|---|")
    for name in ("leadscrew", "flexure"):
        worst = np.max([errors(name, seed) for seed in seeds], axis=0)
        print("| `{}` | {:.2f}% | {:.2f}° | {:.1f} µm | {:.1f} µm |".format(name, *worst), flush=True)


if __name__ == "__main__":
    main()
