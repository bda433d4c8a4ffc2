import pytest
from playwright.sync_api import expect

from devices import device, rig_file
from leukoscope.service.web.app import create_app
from leukoscope.service.web.guards import OWN_HEADER
from leukoscope.store.outbox import MQTT
from leukoscope.store.scans import Store
from pages import chromium
from tabs import PATIENCE_MS, laboratory


@pytest.fixture
def store(tmp_path):
    """The store of `rig_file(tmp_path)`."""
    with Store(tmp_path / "bench-state", destinations=[MQTT]) as store:
        yield store


@pytest.fixture
def controller(tmp_path):
    with device(rig_file(tmp_path)) as service:
        yield service.controller


@pytest.fixture
def web(controller):
    """Asks as the page's own scripts do."""
    client = create_app(controller).test_client()
    client.environ_base["HTTP_" + OWN_HEADER.upper().replace("-", "_")] = "1"
    return client


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        yield browser


@pytest.fixture
def lab(browser, tmp_path, monkeypatch):
    with laboratory(browser, tmp_path, monkeypatch) as lab:
        yield lab
