"""The one way from a source to a result."""

from typing import NamedTuple

import numpy as np
import pytest

from leukoscope.domain.cell import Cell
from leukoscope.domain.field import Field
from leukoscope.domain.request import ScanRequest
from leukoscope.domain.result import Ending
from leukoscope.errors import HardwareError
from leukoscope.run import Listener, MemoryRecord, run
from leukoscope.store.outbox import MQTT, Destination
from leukoscope.store.recording import StoredRecord
from leukoscope.store.scans import Store

MODEL = {"id": "m", "recipe": "default"}
PICTURE = np.zeros((4, 6, 3), np.uint8)


class Pixels(NamedTuple):
    number: int

    def add_to(self, details):
        details["pixels"] = details.get("pixels", 0) + self.number


def one_blast(image, um_per_px, field):
    return [Cell(field, 1, 2, "blast", "blast", 0.9, "lymphocyte")]


def pixels(image, um_per_px, field):
    return [Pixels(image[..., 0].size)]


def two_fields(count):
    for number in range(2):
        count.read(PICTURE, 0.2, number)  # a view that is not used
        findings = count.read(PICTURE, 0.2, number)
        count.add_field(Field(number, (6, 4), 0.2), lambda: PICTURE, findings.measurements)
        count.add_cell(*findings.cells)
    return Ending()


def test_every_analyser_reaches_the_result_once_for_each_field():
    result = run(two_fields, [one_blast, pixels], MemoryRecord(MODEL))
    assert (result["status"], result["counts"]["blast"], result["pixels"]) == ("complete", 2, 48)


@pytest.mark.parametrize("culprit", ["source", "analyser", "listener"])
@pytest.mark.parametrize(
    ("failure", "status", "reason"),
    [
        (KeyboardInterrupt(), "incomplete", "stopped by Ctrl-C"),
        (HardwareError("no frame"), "incomplete", "no frame"),
        (OSError("read-only"), "failed", "read-only"),
        (SystemExit(3), "failed", "unexpected SystemExit(3)"),
    ],
)
def test_whatever_is_raised_the_record_is_closed_with_its_cells(tmp_path, culprit, failure, status, reason):
    def fail(who):
        if who == culprit:
            raise failure

    def source(count):
        count.add_cell(*one_blast(PICTURE, 0.2, 0))
        fail("source")
        return two_fields(count)

    class Failing(Listener):
        def on_field(self, field, picture):
            fail("listener")

    with Store(tmp_path, destinations=[MQTT]) as store:
        with pytest.raises(type(failure)):
            run(
                source,
                [lambda *_: fail("analyser") or []],
                StoredRecord(store, ScanRequest(), MODEL),
                Failing(),
            )
        sent = store.outbox(MQTT).first().document
        assert (sent["status"], sent["reason"], sent["total"]) == (status, reason, 1)
        assert store.outbox(MQTT).waiting() == 1


def test_each_destination_has_its_own_queue_and_takes_what_it_wants(tmp_path):
    named = Destination("named", lambda result: bool(result["sample_id"]))
    with Store(tmp_path, destinations=[MQTT, named]) as store:
        for sample_id in (None, "S-2"):
            run(two_fields, [one_blast], StoredRecord(store, ScanRequest(sample_id=sample_id), MODEL))
        while queued := store.outbox(MQTT).first():
            store.outbox(MQTT).remove(queued.number)
        assert store.outbox(named).waiting() == 1
        assert store.outbox(named).first().document["sample_id"] == "S-2"
