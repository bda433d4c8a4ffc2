import ast
import inspect
import sys
from importlib.machinery import PathFinder
from pathlib import Path

import cv2
import pytest

import needs
from emulators.cameras import FakePicamera2, FakeRequest, FakeVideoCapture
from leukoscope.errors import HardwareError
from leukoscope.hardware.protocols import Exposure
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
    config, real = rig.sensor.opened[0].config, real_methods("picamera2.py", "Picamera2")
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
    camera, fake = rig.open().camera, rig.sensor.opened[0]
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
    assert not rig.sensor.opened[0].is_open
    rig.sensor.working.set()
    assert rig.open().view().sharpness > 0


@pytest.mark.parametrize(("driver", "named"), [("picamera2", "no sensor mode"), ("usb", "no size")])
def test_a_size_that_the_camera_lacks_is_refused(emulate, driver, named):
    rig = emulate("manual", driver)
    rig.edit("[400, 300]", "[640, 480]")
    with pytest.raises(HardwareError, match=named):
        rig.open()
    assert not rig.sensor.opened[0].is_open


def test_a_usb_camera_is_locked_and_its_loss_is_named(emulate):
    rig = emulate("manual", "usb")
    camera = rig.open().camera
    assert [rig.sensor.opened[0].get(c) for c in (cv2.CAP_PROP_AUTO_EXPOSURE, cv2.CAP_PROP_AUTO_WB)] == [1, 0]
    rig.sensor.plugged_in = False
    with pytest.raises(HardwareError, match="video delivers no frames"):
        camera.capture()


def test_opencv_itself_refuses_what_is_no_camera(emulate):
    real = cv2.VideoCapture
    rig = emulate("manual", "usb")
    rig.patch.setattr(cv2, "VideoCapture", real)
    with pytest.raises(HardwareError, match="video cannot be opened"):
        rig.open()


def test_a_tuning_file_is_passed_on_if_it_exists(emulate, tmp_path):
    rig = emulate("manual")
    rig.edit("[camera]", '[camera]\ntuning_file = "tuning.json"')
    with pytest.raises(HardwareError, match=r"tuning\.json does not exist"):
        rig.open()
    (tmp_path / "tuning.json").write_text("{}")
    rig.open()
    assert rig.sensor.opened[0].tuning == str(tmp_path / "tuning.json")


def test_a_numpy_clash_shows_the_real_error_and_its_remedy(emulate, tmp_path):
    rig = emulate("manual")
    rig.patch.delitem(sys.modules, "picamera2")
    rig.patch.syspath_prepend(tmp_path)
    (tmp_path / "picamera2.py").write_text("raise ValueError('numpy.dtype size changed')")
    with pytest.raises(HardwareError, match=r"numpy\.dtype size changed.*numpy==1\.24\.2"):
        rig.open()
