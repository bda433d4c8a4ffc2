import ast
import inspect
import json
import sys
from importlib.machinery import PathFinder
from pathlib import Path

import cv2
import numpy as np
import pytest

import needs
from emulators.cameras import STOCK_TUNING, FakePicamera2, FakeRequest, FakeVideoCapture, Manager
from leukoscope.errors import ConfigError, HardwareError
from leukoscope.hardware.protocols import Exposure, Position
from leukoscope.simulator.faults import Fault


def real_methods(file, class_name):
    """Read, not imported: that would need libcamera."""
    spec = PathFinder.find_spec("picamera2", [str(Path(sys.prefix, "sources")), *sys.path])
    if not spec:
        needs.missing("picamera2's source is not installed; run `make install`")
    tree = ast.parse(Path(spec.origin).with_name(file).read_text(encoding="utf-8"))
    [body] = [node.body for node in tree.body if getattr(node, "name", None) == class_name]
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef)}


@pytest.mark.parametrize(
    ("fake", "file", "name"),
    [(FakePicamera2, "picamera2.py", "Picamera2"), (FakeRequest, "request.py", "CompletedRequest")],
)
def test_the_fake_takes_just_the_calls_that_picamera2_does(fake, file, name):
    real = real_methods(file, name)
    methods = dict(inspect.getmembers(fake, inspect.isfunction))
    if fake is FakeRequest:
        del methods["__init__"]
    for method, function in methods.items():
        parameters = inspect.signature(function).parameters.values()
        arguments = real[method].args
        assert [parameter.name for parameter in parameters] == [argument.arg for argument in arguments.args]
        defaults = [parameter.default for parameter in parameters if parameter.default is not parameter.empty]
        plain = [
            None if isinstance(node, ast.Call) else ast.literal_eval(node) for node in arguments.defaults
        ]
        assert defaults == plain, method


def test_the_configuration_uses_only_keys_that_picamera2_does(emulate):
    rig = emulate("manual")
    rig.open()
    config, real = rig.sensor.opened[-1].config, real_methods("picamera2.py", "Picamera2")
    made, read_back = (
        ast.unparse(real[name]) for name in ("create_still_configuration", "_update_camera_config")
    )
    assert all(f"'{key}':" in made for key in [*config, *config["main"]])
    assert all(f"sensor_config['{key}']" in read_back for key in config["sensor"])


def test_the_fake_video_capture_has_only_opencvs_methods():
    assert {name for name in vars(FakeVideoCapture) if not name.startswith("_")} <= set(dir(cv2.VideoCapture))


@pytest.mark.parametrize("driver", ["picamera2", "usb"])
def test_a_new_exposure_holds_from_the_next_frame(emulate, driver):
    rig = emulate("manual", driver, vignetting=0, colour_cast=(1, 1, 1))
    rig.scope.faults.add(Fault.NO_SLIDE)
    camera = rig.open().camera
    assert camera.capture().mean() == pytest.approx(240, abs=2)
    camera.set_exposure(Exposure(time_us=2500))
    assert [camera.capture().mean() for _ in range(6)] == pytest.approx([120] * 6, abs=2)


def test_few_buffers_and_an_exposure_that_drifts_is_a_fault(emulate):
    rig = emulate("manual")
    camera, fake = rig.open().camera, rig.sensor.opened[-1]
    assert fake.config["buffer_count"] <= 4
    fake.asked["AeEnable"] = True
    with pytest.raises(HardwareError, match="exposed for 3333 µs, not 5000"):  # noqa: PT012
        for _ in range(20):
            camera.capture()
    assert fake.held == 0


def test_a_hung_camera_is_closed_and_can_be_opened_again(emulate):
    rig = emulate("manual")
    rig.be_impatient()
    instrument = rig.open()
    rig.sensor.working.clear()
    with pytest.raises(HardwareError, match="hung"):
        instrument.view()
    instrument.close()
    assert not rig.sensor.opened[-1].is_open
    rig.sensor.working.set()
    assert rig.open().view().sharpness > 0


@pytest.mark.parametrize(("driver", "named"), [("picamera2", "no sensor mode"), ("usb", "no size")])
def test_a_size_that_the_camera_lacks_is_refused(emulate, driver, named):
    rig = emulate("manual", driver)
    rig.edit("[400, 300]", "[640, 480]")
    with pytest.raises(HardwareError, match=named):
        rig.open()
    assert not rig.sensor.opened[-1].is_open


def test_a_usb_camera_is_locked_and_its_loss_is_named(emulate):
    rig = emulate("manual", "usb")
    rig.be_impatient()
    camera = rig.open().camera
    assert [rig.sensor.opened[-1].get(c) for c in (cv2.CAP_PROP_AUTO_EXPOSURE, cv2.CAP_PROP_AUTO_WB)] == [
        1,
        0,
    ]
    rig.sensor.plugged_in = False
    with pytest.raises(HardwareError, match="video delivers no frames"):
        camera.capture()


def test_opencv_itself_refuses_what_is_no_camera(emulate):
    real = cv2.VideoCapture
    rig = emulate("manual", "usb")
    rig.patch.setattr(cv2, "VideoCapture", real)
    with pytest.raises(HardwareError, match="video cannot be opened"):
        rig.open()


def test_a_pi_cameras_colours_do_not_follow_the_picture_or_a_lens_that_is_absent(emulate):
    rig = emulate("manual", start_defocus_um=0)
    with rig.open() as instrument:
        frame = instrument.camera.capture()
    truth = rig.scope.render().astype(int)
    assert np.abs(frame - truth).mean() < 3
    assert np.abs(Manager(None).process(frame) - truth).mean() > 10


def test_picamera2_ends_its_manager_on_closing_as_the_fake_does():
    real = real_methods("picamera2.py", "Picamera2")
    assert {"camera_manager", "camera_properties"} <= real.keys()
    assert "self._cm.cleanup(" in ast.unparse(real["close"])
    assert "self._cms = None" in ast.unparse(real_methods("picamera2.py", "CameraManager")["cleanup"])


def test_a_stock_tuning_that_stays_in_force_is_refused(emulate):
    rig = emulate("manual")
    rig.sensor.manager = lingering = Manager(None)
    with pytest.raises(HardwareError, match=r"stock tuning; set camera\.tuning_file .* imx219\.json"):
        rig.open()
    assert lingering.tuning == STOCK_TUNING


def test_a_camera_reopens_under_a_manager_that_outlived_it(emulate):
    rig = emulate("manual")
    with rig.open():
        lingering = rig.sensor.manager
    rig.sensor.manager = lingering
    assert rig.open().view().frame.any()


@pytest.mark.parametrize("version", [1, 2])
def test_an_owners_tuning_keeps_its_tables_and_loses_its_adaptation(emulate, tmp_path, version):
    def tuning(shading, contrast):
        blocks = {"rpi.alsc": {"luminance_lut": [1.5], **shading}, "rpi.contrast": contrast}
        listed = {"version": 2.0, "algorithms": [{name: block} for name, block in blocks.items()]}
        return listed if version == 2 else blocks

    rig = emulate("manual")
    rig.edit("[camera]", '[camera]\ntuning_file = "tuning.json"')
    (tmp_path / "tuning.json").write_text(json.dumps(tuning({}, {})), encoding="utf-8-sig")
    rig.open()
    assert rig.sensor.manager.tuning == tuning({"n_iter": 0}, {"ce_enable": 0})


@pytest.mark.parametrize("text", [None, "", "[]", '{"algorithms": [5]}', '{"rpi.alsc": 1}'])
def test_a_missing_or_damaged_tuning_file_is_named(emulate, tmp_path, text):
    rig = emulate("manual")
    rig.edit("[camera]", '[camera]\ntuning_file = "tuning.json"')
    if text is not None:
        (tmp_path / "tuning.json").write_text(text)
    with pytest.raises(ConfigError, match=r"camera\.tuning_file .*tuning\.json"):
        rig.open()


@pytest.mark.parametrize("pattern", [[True], [False] * 6 + [True] * 3, [False, True] * 50])
def test_failed_usb_reads_are_tried_again_and_let_no_stale_frame_through(emulate, pattern):
    rig = emulate("manual", "usb", start_defocus_um=0)
    camera = rig.open().camera
    camera.capture()
    rig.scope.carriage.drive(Position(60, 0, 0))
    rig.sensor.opened[-1].failures = iter(pattern)
    assert np.abs(camera.capture().astype(int) - rig.scope.render()).mean() < 3


def test_a_usb_frame_that_cannot_be_decoded_is_skipped(emulate):
    rig = emulate("manual", "usb")
    camera, video = rig.open().camera, rig.sensor.opened[-1]
    reads = iter([lambda: cv2.imdecode(np.zeros(0, np.uint8), cv2.IMREAD_COLOR), video.read])
    video.read = lambda: next(reads)()
    assert camera.capture().mean() > 100


def test_a_numpy_clash_shows_the_real_error_and_its_remedy(emulate, tmp_path):
    rig = emulate("manual")
    rig.patch.delitem(sys.modules, "picamera2")
    rig.patch.syspath_prepend(tmp_path)
    (tmp_path / "picamera2.py").write_text("raise ValueError('numpy.dtype size changed')")
    with pytest.raises(HardwareError, match=r"numpy\.dtype size changed.*numpy==1\.24\.2"):
        rig.open()
