"""`leukoscope calibrate`, against what the virtual microscope really is."""

import io
import json

import cv2
import numpy as np
import pytest

from emulators.rig import HOME_UM
from leukoscope.cli.main import main
from leukoscope.config.scan import ScanSettings
from leukoscope.errors import ConfigError, HardwareError
from leukoscope.hardware.protocols import Position
from leukoscope.instrument.assembly import open_instrument
from leukoscope.scan.loop import scan_slide
from leukoscope.simulator.faults import Fault
from leukoscope.simulator.truth import score
from virtual import find_nuclei


class Operator(io.StringIO):
    """Answers the prompts, and handles the slide as they ask."""

    def __init__(self, rig, moves="", clears_view=True, nudges_um=((25, 0), (25, 25))):
        super().__init__(f"\n{moves}ok\nclear\nok\n" + "nudge\n" * 20)
        self.carriage, self.nudges = rig.scope.carriage, iter(nudges_um)
        self.faults, self.clears_view = rig.scope.faults, clears_view

    def readline(self):
        line = super().readline()
        self.faults.discard(Fault.NO_SLIDE)
        if line == "clear\n" and self.clears_view:
            self.faults.add(Fault.NO_SLIDE)
        if line == "nudge\n":
            self.carriage.drive(Position(*next(self.nudges), 0))
        return line


@pytest.fixture
def calibrate(monkeypatch, capsys):
    def run(rig, **operator):
        """The figures, or the error's line."""
        rig.confirm_direction()
        monkeypatch.setattr("sys.stdin", Operator(rig, **operator))
        status = main(["calibrate", "--config", str(rig.path), "--json"])
        shown = capsys.readouterr()
        assert (status == 0) == any(rig.config.state_dir.glob("calibration*"))
        return json.loads(shown.out) if status == 0 else shown.err[shown.err.index("error:") :]

    return run


@pytest.mark.parametrize(
    ("rotation_deg", "mirrored", "backlash"),
    [(0, False, (0, 0, 0)), (-7, True, (16, 24, 12)), (92, False, (60, 4, 2)), (171, True, (10, 10, 25))],
)
def test_the_stage_is_measured(emulate, calibrate, rotation_deg, mirrored, backlash):
    rig = emulate("28byj", rotation_deg=rotation_deg, mirrored=mirrored, backlash=Position(*backlash))
    figures = calibrate(rig)
    assert figures["um_per_px"] == pytest.approx(0.35, rel=0.01)
    assert (figures["rotation_deg"], figures["mirrored"]) == (pytest.approx(rotation_deg, abs=0.5), mirrored)
    assert figures["backlash_um"] == pytest.approx(backlash, abs=0.7)


def test_a_scan_runs_on_what_was_measured(emulate, calibrate):
    rig = emulate("grbl", rotation_deg=20, mirrored=True)
    rig.edit("x_um = [0, 5000]\ny_um = [0, 5000]", "x_um = [0, 1600]\ny_um = [0, 1600]")
    calibrate(rig, moves=f"z {-HOME_UM.z_um}\n")
    with open_instrument(rig.config) as instrument:
        assert np.allclose(
            instrument.geometry.camera_to_stage, rig.scope.geometry.camera_to_stage, atol=0.004
        )
        result = scan_slide(instrument.begin_scan(), find_nuclei, ScanSettings(target_cells=10))
    marks = score(rig.scope, result)
    assert (result.status, marks.duplicates, marks.missed) == ("complete", 0, [])


@pytest.mark.parametrize("camera", ["picamera2", "usb"])
@pytest.mark.parametrize("right_us", [600, 40_000], ids=["bright lamp", "dim lamp"])
def test_glass_comes_out_even_and_white(emulate, calibrate, camera, right_us):
    rig = emulate("manual", camera, colour_cast=(0.6, 0.8, 1.0), vignetting=0.45, start_defocus_um=0)
    rig.sensor.right_us = right_us
    figures = calibrate(rig)
    rig.scope.faults.add(Fault.NO_SLIDE)
    with open_instrument(rig.config) as instrument:
        raw, even = instrument.camera.capture(), instrument.view().frame
    middle = raw[140:160, 190:210].mean(axis=(0, 1))
    assert 180 < middle.max() < 245
    assert camera == "usb" or np.ptp(middle) < 4
    assert np.abs(even.reshape(15, 20, 20, 20, 3).mean(axis=(1, 3)) - 240).max() < 3
    assert figures["least_light"] == pytest.approx(0.57, abs=0.02)


def test_a_manual_rig_takes_its_scale_from_the_red_cells_or_the_rig_file(emulate, calibrate):
    rig = emulate("manual", start_defocus_um=0, backlash=Position(0, 0, 0))
    assert calibrate(rig)["um_per_px"] == pytest.approx(0.35, rel=0.12)
    rig.edit("[limits]", "[optics]\num_per_px = 0.34\n[limits]")
    assert calibrate(rig, nudges_um=[(60, 25), (60, 55)])["um_per_px"] == 0.34


def test_the_operator_is_asked_again_until_two_moves_will_do(emulate, calibrate):
    rig = emulate(
        "manual",
        start_defocus_um=0,
        tilt_um_per_mm=0,
        ripple_um=0,
        edge_fading=0.45,
        backlash=Position(0, 0, 0),
    )
    assert "no two overlapping pictures" in calibrate(rig, nudges_um=[(0, 0)] * 12)
    figures = calibrate(rig, nudges_um=[(2, 0), (400, 0), (430, 0), (460, 0), (460, 25)])
    assert figures["least_saturation"] == pytest.approx(0.57, abs=0.05)


def colourfulness(frame):
    """Red less green, for a given darkness."""
    green, red = frame[..., 1].astype(float), frame[..., 2].astype(float)
    return np.median(((red - green) / (240 - green + 1e-9))[green < 200])


def test_fading_colour_is_restored(emulate, calibrate):
    rig = emulate("28byj", edge_fading=0.45)
    assert calibrate(rig)["least_saturation"] == pytest.approx(0.57, abs=0.05)
    with open_instrument(rig.config) as instrument:
        frame = instrument.view().frame
    corners = np.concatenate([frame[:70, :70], frame[-70:, -70:], frame[:70, -70:], frame[-70:, :70]])
    assert colourfulness(corners) == pytest.approx(colourfulness(frame[100:200, 150:250]), rel=0.08)


@pytest.mark.parametrize("fault", [{"edge_fading": 0.8}, {"vignetting": 0.96}])
def test_edges_beyond_repair_are_cropped(emulate, calibrate, fault):
    rig = emulate("28byj", **fault)
    share = calibrate(rig)["usable_share"]
    assert share == pytest.approx(0.78, abs=0.05)
    with open_instrument(rig.config) as instrument:
        assert instrument.view().frame.shape[:2] == pytest.approx((300 * share, 400 * share), abs=3)


def with_fault(fault):
    return lambda rig: rig.scope.faults.add(fault)


def with_table(text):
    return lambda rig: rig.edit("[limits]", f"{text}\n[limits]")


def with_step_sizes(*um_per_step):
    def mistype(rig):
        for size in um_per_step:
            rig.edit("um_per_step = 2 ", f"um_per_step = {size} ")

    return mistype


def with_flicker(rig):
    expose, swing = rig.sensor.expose, iter([1, 0.85] * 1000)
    rig.sensor.expose = lambda time_us, *gains: expose(time_us * next(swing), *gains)


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (with_fault(Fault.LAMP_OFF), "blank field is dark"),
        (lambda rig: setattr(rig.sensor, "right_us", 20), "overexposed"),
        (with_flicker, "flickers"),
        (with_fault(Fault.STALLED_MOTOR), "picture stood still while X moved"),
        (with_fault(Fault.STALLED_FOCUS), "no peak of sharpness"),
        (with_table("[optics]\nnumerical_aperture = 0.4"), "NA 0.4 is too coarse"),
        (
            with_table("[optics]\num_per_px = 0.3"),
            "optics.um_per_px says 0.300; multiply um_per_step of X and Y by 0.8",
        ),
        (with_step_sizes(1, 1), "the red cells say"),
        (with_step_sizes(2.5), "do not move the picture equally"),
    ],
)
def test_a_faulty_rig_is_refused_and_nothing_is_stored(emulate, calibrate, spoil, named):
    rig = emulate("28byj")
    spoil(rig)
    assert named in calibrate(rig)
    assert rig.scope.carriage.highest_z_um <= 70


@pytest.mark.parametrize(
    ("stage", "optics", "named"),
    [
        ("28byj", {"um_per_px": 0.45}, "0.45 µm/px is too coarse"),
        ("manual", {"um_per_px": 0.6, "start_defocus_um": 0}, "µm/px is too coarse"),
        ("manual", {"um_per_px": 0.2, "start_defocus_um": 0}, "µm across"),
    ],
)
def test_optics_that_cannot_type_cells_are_refused(emulate, calibrate, stage, optics, named):
    assert named in calibrate(emulate(stage, **optics))


@pytest.mark.parametrize("habit", ["fixed", "automatic"])
def test_a_camera_that_ignores_its_exposure_is_refused(emulate, calibrate, habit):
    rig = emulate("manual", "usb", start_defocus_um=0)
    expose, gain = rig.sensor.expose, 1.0

    def ignore(time_us, *gains):
        nonlocal gain
        gain *= (4400 / (gain * time_us)) ** (1 if habit == "fixed" else 0.7)
        return expose(gain * time_us, *gains)

    rig.sensor.expose = ignore
    assert "its picture ignores it" in calibrate(rig)


def test_a_usb_cameras_gain_and_white_balance_return_after_a_power_cut(emulate, calibrate):
    rig = emulate("manual", "usb", start_defocus_um=0)
    assert calibrate(rig)["exposure"]["controls"] == {"gain": 32, "white_balance": 4600}
    rig.sensor.usb_controls |= {cv2.CAP_PROP_GAIN: 20, cv2.CAP_PROP_WB_TEMPERATURE: 3200}
    rig.scope.faults.add(Fault.NO_SLIDE)
    with open_instrument(rig.config) as instrument:
        assert instrument.view().frame.mean(axis=(0, 1)) == pytest.approx([240] * 3, abs=2)
    del rig.sensor.usb_controls[cv2.CAP_PROP_GAIN]
    with pytest.raises(HardwareError, match="does not take its calibrated gain"):
        open_instrument(rig.config)


def store_version_1(rig):
    rig.open().close()
    path = rig.config.state_dir / "calibration-40x.json"
    stored = json.loads(path.read_text())
    stored["rig"]["camera"].pop("tuning", None)
    path.write_text(json.dumps(stored | {"version": 1, "exposure": [2500, 1.5, 1.5]}))
    return path


def with_tuning(rig, n_iter):
    rig.edit("[camera]", '[camera]\ntuning_file = "tuning.json"')
    tuning = {"rpi.alsc": {"n_iter": n_iter}, "rpi.contrast": {"ce_enable": 0}}
    rig.path.with_name("tuning.json").write_text(json.dumps(tuning))


@pytest.mark.parametrize("camera", ["usb", "picamera2"])
def test_a_version_1_calibration_holds_where_the_picture_is_the_same(emulate, camera):
    rig = emulate("manual", camera, vignetting=0, colour_cast=(1, 1, 1))
    if camera == "picamera2":
        with_tuning(rig, n_iter=0)
    store_version_1(rig)
    rig.scope.faults.add(Fault.NO_SLIDE)
    with open_instrument(rig.config) as instrument:
        assert instrument.view().frame.mean() == pytest.approx(120, abs=2)


@pytest.mark.parametrize("own_tuning", [False, True])
def test_a_calibration_made_under_adaptive_tuning_is_kept_and_a_new_one_asked_for(
    emulate, calibrate, own_tuning
):
    rig = emulate("manual", start_defocus_um=0)
    if own_tuning:
        with_tuning(rig, n_iter=100)
    path = store_version_1(rig)
    stored = path.read_bytes()
    with pytest.raises(ConfigError, match=r"camera's tuning has changed.*leukoscope calibrate"):
        open_instrument(rig.config)
    assert path.read_bytes() == stored
    calibrate(rig)
    open_instrument(rig.config).close()
    assert path.with_name("calibration-40x.previous.json").read_bytes() == stored


def test_cells_in_the_blank_are_noticed(emulate, calibrate):
    assert "not blank" in calibrate(emulate("manual", start_defocus_um=0), clears_view=False)


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("[400, 300]", "[800, 600]", "camera.size_px"),
        ("um_per_step = 2 ", "um_per_step = 2, invert = true ", "stage.x"),
        ("[light]", "[light]\nbrightness = 0.5", "light.brightness"),
    ],
)
def test_a_calibration_does_not_outlive_its_settings(emulate, old, new, key):
    rig = emulate("28byj")
    rig.open().close()
    rig.edit("settle_s = 0", "settle_s = 0.01")
    open_instrument(rig.config).close()
    rig.edit(old, new)
    with pytest.raises(ConfigError, match=f"{key} has changed.*leukoscope calibrate"):
        open_instrument(rig.config)


@pytest.mark.parametrize(
    "damage",
    [
        {"version": 4},
        {"pace": {"um_per_s": 0, "lag_s": 0, "stretch": 0}},
        {"glass": [[[1, 2, 3]]]},
        {"camera_to_stage": [[1, 1], [1, 1]]},
        {"backlash": [0, 0]},
        None,
    ],
)
def test_a_missing_or_damaged_calibration_is_named(emulate, damage):
    rig = emulate("manual")
    with pytest.raises(ConfigError, match="does not exist; run `leukoscope calibrate`"):
        open_instrument(rig.config)
    rig.open().close()
    path = rig.config.state_dir / "calibration-40x.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | damage) if damage else path.read_text()[:999])
    with pytest.raises(ConfigError, match="damaged or of another version"):
        open_instrument(rig.config)


def test_the_simulated_rig_needs_no_operator(tmp_path, capsys):
    (tmp_path / "rig.toml").write_text(
        'version = 1\nstate_dir = "."\ncamera.driver = "simulated"\nstage.driver = "simulated"\nsimulator.rig = "small"'
    )
    assert main(["calibrate", "--config", str(tmp_path / "rig.toml")]) == 0
    shown = capsys.readouterr()
    assert "simulated" in shown.err
    assert "scale     0.3" in shown.out
    assert "backlash  X " in shown.out
    assert (tmp_path / "calibration-small.json").exists()
