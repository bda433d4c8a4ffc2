"""How 0.1.0's way of focusing fares under physical defocus: `python benchmarks/scan_first_release.py [SEEDS]`.

Its scan and its measures are laid over the first package whose simulator had such defocus. Both come from the
repository's history. It is favoured with a perfect calibration.
"""

import io
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

_ROOT = Path(__file__).parents[1]
_RELEASE = "d1c0e6e"
_PHYSICAL_DEFOCUS = "c74eb74"
_FOCUSING = [
    *(
        f"scan/{name}.py"
        for name in ["focus", "focus_search", "loop", "manual", "motorised", "shutter", "surface", "tally"]
    ),
    "vision/sharpness.py",
]


def print_rows(seeds):
    import numpy as np

    from leukoscope.config.scan import ScanSettings
    from leukoscope.model.classifier import load_model
    from leukoscope.scan.loop import finder_for, scan_slide
    from leukoscope.simulator.optics import MOUNTS
    from leukoscope.simulator.smear import Smear
    from leukoscope.simulator.truth import score
    from leukoscope.simulator.virtual import VirtualMicroscope

    finder = finder_for(load_model())
    print("| 0.1.0 on `leadscrew` (simulated) | Complete | Within 1 µm of their own focus |\n|---|---|---|")
    for mount in MOUNTS:
        totals = np.zeros(3, int)
        for seed in range(seeds):
            scope = VirtualMicroscope(smear=Smear(seed, mount=mount), seed=seed)
            result = scan_slide(scope.for_scan(), finder, ScanSettings(target_cells=100, max_time_s=300))
            totals += (result.status == "complete", score(scope, result).in_focus, len(result.cells))
        print("| {} | {} of {} | {} of {} |".format(mount, totals[0], seeds, *totals[1:]), flush=True)


def main():
    seeds = int(sys.argv[1]) if sys.argv[1:] else 3
    with tempfile.TemporaryDirectory() as folder:
        for commit, names in ((_PHYSICAL_DEFOCUS, [""]), (_RELEASE, _FOCUSING)):
            files = [f"edge/leukoscope/{name}" for name in names]
            archive = subprocess.check_output(
                ["git", "-C", _ROOT, "archive", "--format=zip", "-0", commit, *files]
            )
            zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
        paths = os.pathsep.join([str(Path(folder, "edge")), str(Path(__file__).parent)])
        code = f"from {Path(__file__).stem} import print_rows; print_rows({seeds})"
        subprocess.run([sys.executable, "-c", code], env={**os.environ, "PYTHONPATH": paths}, check=True)


if __name__ == "__main__":
    main()
