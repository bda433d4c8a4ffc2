import pytest

from devices import device, rig_file
from leukoscope.results.store import Store
from leukoscope.service.web.app import create_app
from leukoscope.service.web.guards import OWN_HEADER


@pytest.fixture
def store(tmp_path):
    """The store of `rig_file(tmp_path)`."""
    with Store(tmp_path / "bench-state", publishes=True) as store:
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
