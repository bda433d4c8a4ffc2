"""Peak memory of a scan that is stored as it goes, with the virtual microscope in another process."""

import multiprocessing
import sys
import tempfile
from functools import cache
from multiprocessing.managers import BaseManager
from pathlib import Path


@cache
def _microscope():
    from scan_calibrated import calibrated

    from leukoscope.simulator.virtual import VirtualMicroscope

    return calibrated(VirtualMicroscope())


class _Simulator:
    """Lives in the manager's process, where it plays camera, stage and clock."""

    def get(self, name):
        return getattr(_microscope(), name)

    def call(self, part, method, arguments):
        return getattr(self.get(part), method)(*arguments)

    def book(self, times_s):
        self._booked = _microscope().camera.book(times_s)

    def collect(self, number):
        return self._booked[number]()

    def exposure_s(self):
        return _microscope().camera.exposure_s


class _Manager(BaseManager):
    pass


_Manager.register("Simulator", _Simulator)


class _Remote:
    def __init__(self, simulator, part):
        self._simulator, self._part = simulator, part

    def __getattr__(self, method):
        return lambda *arguments: self._simulator.call(self._part, method, arguments)


class _RemoteCamera:
    """Holds every booked frame once one is asked for, as the Pi camera's driver does."""

    def __init__(self, simulator):
        self._simulator, remote = simulator, _Remote(simulator, "camera")
        self.capture, self.close, self.last_frame_s = remote.capture, remote.close, remote.last_frame_s
        self.exposure_s = simulator.exposure_s()

    def book(self, times_s):
        self._simulator.book(times_s)
        frames = cache(lambda: [self._simulator.collect(number) for number in range(len(times_s))])
        return [lambda number=number: frames()[number] for number in range(len(times_s))]


def _scan(cells, answer):
    from leukoscope.analysis.analysers import analysers_for
    from leukoscope.config.scan import ScanSettings
    from leukoscope.domain.request import ScanRequest
    from leukoscope.model.classifier import load_model
    from leukoscope.run import run
    from leukoscope.scan.cancel import Cancel
    from leukoscope.scan.loop import Scan
    from leukoscope.scan.microscope import Microscope
    from leukoscope.store.recording import StoredRecord
    from leukoscope.store.scans import Store

    manager = _Manager()
    manager.start(_microscope)  # `calibrate` handles signals, so it must run on that process's main thread
    with (
        manager,
        tempfile.TemporaryDirectory() as folder,
        Store(Path(folder), min_free_mb=0) as store,
    ):
        simulator, model = manager.Simulator(), load_model()
        microscope = Microscope(
            _RemoteCamera(simulator),
            *(_Remote(simulator, part) for part in ("stage", "clock")),
            *(simulator.get(name) for name in ("limits", "geometry", "correct", "xy_um_per_s", "pace")),
        )
        record = StoredRecord(store, ScanRequest(target=cells), model.identity, simulated=True)
        scan = Scan(microscope, ScanSettings(target_cells=cells), Cancel())
        run(scan, analysers_for(model), record)
        result = scan.result
    # Unlike getrusage, this peak does not inherit that of the process which started this one.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    answer.send((result.reason, int(status["VmHWM"].split()[0]) * 1024 / 1e6))


def peak_memory_mb(cells: int) -> float:
    """The highest resident memory of a fresh process that scans this many cells on `leadscrew`."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_scan, args=(cells, theirs))
    process.start()
    theirs.close()
    reason, peak_mb = ours.recv()
    process.join()
    if reason:
        raise RuntimeError(f"the scan fell short: {reason}")
    return peak_mb


if __name__ == "__main__":
    print(f"{peak_memory_mb(int(sys.argv[1]) if sys.argv[1:] else 100):.0f} MB")
