import pytest

from emulators.rig import emulate
from leukoscope.doctor import checks
from leukoscope.hardware import gpio_pins

__all__ = ["emulate"]


@pytest.fixture
def rig(emulate, monkeypatch, tmp_path):
    """A sound, calibrated rig. Its stand-in libraries exist only in this process."""
    monkeypatch.setattr(checks, "check_import", lambda module: "imports")
    monkeypatch.setattr(gpio_pins, "DEVICES", tmp_path / "dev")
    (tmp_path / "dev/dma_heap").mkdir(parents=True)
    (tmp_path / "dev/dma_heap/system").touch(0o600)
    emulated = emulate("sangaboard-1.0", light="sangaboard")
    emulated.open().close()
    return emulated
