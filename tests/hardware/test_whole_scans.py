"""Scans from a rig file to a result, with each driver's commands or pulses moving the virtual slide."""

import itertools
import json

import pytest

from emulators.rig import MOTORISED
from leukoscope.cli.main import main
from leukoscope.config.scan import ScanSettings
from leukoscope.hardware.protocols import Position
from leukoscope.run import Listener
from leukoscope.scan.cancel import Cancel
from leukoscope.scan.loop import scan_slide
from leukoscope.simulator.faults import Fault
from leukoscope.simulator.truth import score
from virtual import AtField, find_nuclei


def scan(instrument, target, listener=None, cancel=None):
    microscope = instrument.begin_scan(cancel)
    return scan_slide(microscope, find_nuclei, ScanSettings(target_cells=target), listener, cancel)


@pytest.mark.parametrize("stage", MOTORISED)
def test_a_scan_counts_each_cell_once_and_in_focus(emulate, stage):
    rig = emulate(stage, "usb" if stage == "28byj" else "picamera2", rotation_deg=4, mirrored=True)
    result = scan(rig.open_confirmed(), 12)
    marks = score(rig.scope, result)
    assert (result.status, len(result.cells)) == ("complete", 12)
    assert len(result.fields) >= 5
    assert (marks.duplicates, marks.invented, marks.missed) == (0, 0, [])
    assert marks.in_focus >= 11
    assert rig.scope.carriage.highest_z_um <= 70


def test_a_manual_rig_counts_as_the_operator_moves_the_slide(emulate):
    rig = emulate("manual", "usb", start_defocus_um=0, tilt_um_per_mm=0, ripple_um=0)
    frames = itertools.count()

    class Hand(Listener):
        def on_progress(self, progress):
            rig.scope.carriage.drive(Position(0, 40 * (next(frames) // 4), 0))

    result = scan(rig.open(), 5, Hand())
    marks = score(rig.scope, result)
    assert (result.status, len(marks.found), marks.duplicates) == ("complete", 5, 0)


def silence(rig):
    rig.board.silent = True


def cut_wires(rig):
    rig.header.cut_wires = {5, 6, 13}


@pytest.mark.parametrize(
    ("stage", "fault", "named"),
    [
        ("grbl", lambda rig: rig.board.unplug(), "lost the connection"),
        ("grbl", lambda rig: rig.board.restart(), "was reset"),
        ("grbl", lambda rig: rig.board.hit_endstop(), "hit an endstop"),
        ("grbl", silence, "stopped answering"),
        ("sangaboard-1.0", lambda rig: rig.board.unplug(), "lost the connection"),
        ("sangaboard-1.0", lambda rig: rig.board.restart(), "was reset"),
        ("sangaboard-0.4", lambda rig: rig.board.restart(), "was reset"),
        ("sangaboard-0.4", silence, "did not answer"),
        ("28byj", lambda rig: rig.scope.faults.add(Fault.STALLED_MOTOR), "stalled"),
        ("step-dir", cut_wires, "endstop tripped"),
        ("step-dir", lambda rig: rig.sensor.working.clear(), "camera hung"),
    ],
)
def test_a_fault_stops_the_scan_keeps_its_cells_and_is_named(emulate, stage, fault, named):
    rig = emulate(stage)
    if fault is silence or named == "camera hung":
        rig.be_impatient()
    instrument = rig.open_confirmed()
    result = scan(instrument, 100, AtField(3, lambda: fault(rig)))
    assert (result.status, result.cause) == ("incomplete", "hardware")
    assert named in result.reason
    assert result.cells
    assert not instrument.stage.is_moving()


def test_a_cancelled_scan_leaves_the_instrument_fit_for_the_next(emulate):
    instrument, cancel = emulate("grbl").open_confirmed(), Cancel()
    first = scan(instrument, 100, AtField(2, cancel.request), cancel)
    instrument.rest()
    assert (first.cause, scan(instrument, 3).status) == ("cancelled", "complete")


def test_the_scan_command_works_a_manual_rig(emulate, capsys):
    rig = emulate("manual", "usb", start_defocus_um=0, size_px=(800, 600))
    rig.open().close()
    assert main(["scan", "--config", str(rig.path), "--target", "1", "--loaded", "--json"]) == 0
    document = json.loads(capsys.readouterr().out)
    assert (document["status"], document["total"]) == ("complete", 1)
