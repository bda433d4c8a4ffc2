"""How long each stage driver keeps stepping after `stop()`, on emulated hardware in real time."""

import argparse
import random
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from emulators.rig import MOTORISED, EmulatedRig
from leukoscope.errors import MoveCancelledError


def halting_times_ms(driver: str, trials: int) -> list[float]:
    """From the call to the last step, for moves cancelled at seeded moments."""
    moments, times_ms = random.Random(0), []
    with tempfile.TemporaryDirectory() as folder, EmulatedRig(Path(folder), driver, quick=False) as rig:
        stage = rig.open_confirmed().stage
        for _ in range(trials):
            here, (low, high) = stage.position(), stage.limits
            further_end = low if here.x_um > (low.x_um + high.x_um) / 2 else high
            stage.begin_move([here._replace(x_um=further_end.x_um)])
            time.sleep(moments.uniform(0.15, 0.4))
            asked_s = time.monotonic()
            stage.stop()
            with suppress(MoveCancelledError):
                stage.wait()
            time.sleep(0.25)
            times_ms.append(1000 * max(rig.board.stepped_s - asked_s, 0))
    return times_ms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5, help="cancelled moves for each driver")
    trials = parser.parse_args().trials
    print("| Driver (emulated) | Median, ms | Longest, ms |\n|---|---|---|")
    for driver in MOTORISED:
        times_ms = halting_times_ms(driver, trials)
        print(f"| {driver} | {statistics.median(times_ms):.0f} | {max(times_ms):.0f} |", flush=True)


if __name__ == "__main__":
    main()
