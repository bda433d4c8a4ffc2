import json
import random
import ssl
import time
import urllib.request
from collections import Counter, defaultdict
from contextlib import contextmanager

import pytest

from brokers import wait_until
from certificates import write_certificate
from devices import Served, device, rig_file
from leukoscope.config.file import load_config
from leukoscope.doctor.checks import examine
from leukoscope.domain.request import ScanRequest
from leukoscope.errors import ConfigError, InputError
from leukoscope.service.lis.standing import dismiss, send_again, standing_of
from leukoscope.service.mqtt.embedded_broker import free_port
from leukoscope.store.destinations import kept_from_lis
from leukoscope.store.outbox import LIS
from leukoscope.store.scans import Store
from listeners import Listener, accept, acknowledgement, drop, late, validated
from pages import desk, example, review_of, stored_slide

CELLS = ["neutrophil"] * 3 + ["plasma_cell"]


class Bench:
    def __init__(self, controller):
        self.store, self.lis = controller.store, controller.config.lis

    def signed(self, sample_id, **more):
        scan, _ = stored_slide(self.store, CELLS, sample_id=sample_id, **more)
        desk(self.store, scan).sign()
        return scan

    def amend(self, scan, sample_id=None):
        if sample_id:
            desk(self.store, scan).describe(ScanRequest(sample_id=sample_id))
        else:
            desk(self.store, scan).label({max(self.store.cells(scan)): "lymphocyte"})
        desk(self.store, scan).sign()

    def standing(self, scan):
        return standing_of(self.store, review_of(self.store, scan).document, self.lis)

    def settled(self):
        wait_until(lambda: not self.store.outbox(LIS).waiting())

    def problem(self):
        return wait_until(lambda: self.store.outbox(LIS).problem)


@contextmanager
def bench(folder, table):
    with device(rig_file(folder, lis=table)) as service:
        yield Bench(service.controller)


def rejecting(*samples):
    error = "\rERR|||204^Unknown key identifier^HL70357|E||||No such order"
    return lambda heard: (
        acknowledgement(heard.control_id, "AE", error) if heard.sample in samples else accept(heard)
    )


def summary(listener):
    return [(heard.sample, heard.status) for heard in listener.distinct()]


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ({}, "either host or folder"),
        ({"host": "lis.example", "folder": "out"}, "either host or folder"),
        ({"host": "lis.example", "tls": False}, "needs TLS unless waive_tls"),
        ({"host": "lis.example:2575"}, "the port has a key of its own"),
        ({"folder": "out", "port": 2575}, "port goes with host"),
        ({"host": "lis.example", "key_file": "a.key"}, "go together"),
    ],
)
def test_a_table_that_is_unsafe_or_unclear_is_refused(tmp_path, table, complaint):
    with pytest.raises(ConfigError, match=complaint):
        load_config(rig_file(tmp_path, lis=table))


def test_another_machine_is_reached_by_tls_unless_that_is_waived(tmp_path):
    """Only ever parsed: nothing here connects."""
    rig = rig_file(tmp_path)
    rig.write_text(rig.read_text() + example("lis.md", "toml"))
    assert load_config(rig).lis.uses_tls
    assert load_config(rig_file(tmp_path, lis={"host": "lis.example"})).lis.uses_tls
    assert not load_config(rig_file(tmp_path, lis={"host": "lis.example", "waive_tls": True})).lis.uses_tls


def test_only_signed_results_of_patients_are_sent(tmp_path):
    with Listener() as listener, bench(tmp_path, listener.table()) as lab:
        unreviewed, _ = stored_slide(lab.store, CELLS)
        simulated, real = lab.signed("drawn", simulated=True), lab.signed("S-1")
        lab.settled()
        assert summary(listener) == [("S-1", "F")]
        assert lab.standing(unreviewed)[:2] == ("not_sent", "It is not signed.")
        assert lab.standing(simulated)[:2] == ("not_sent", "It is simulated.")
        assert lab.standing(real).state == "arrived"
        assert kept_from_lis({**review_of(lab.store, real).document, "quality_control": True}, lab.lis)


def test_a_simulated_result_goes_only_when_asked_for_and_is_marked_as_a_test(tmp_path):
    with Listener() as listener, bench(tmp_path, listener.table(send_simulated=True)) as lab:
        lab.signed("drawn", simulated=True)
        lab.settled()
    assert [heard.segments("MSH")[0][11] for heard in listener.heard] == ["T"]


def test_a_correction_deletes_what_it_no_longer_reports(tmp_path):
    with Listener() as listener, bench(tmp_path, listener.table()) as lab:
        lab.amend(lab.signed("S-1"))
        lab.settled()
    first, second = (validated(heard.text) for heard in listener.heard)
    assert (first.status, second.status) == ("F", "C")
    assert first.observations["13047-6"][5] == "25.0"
    assert (second.observations["13047-6"][5], second.observations["13047-6"][11]) == ("", "D")
    assert (second.observations["26478-8"][5], second.observations["26478-8"][11]) == ("25.0", "C")


def test_a_result_sent_under_the_wrong_sample_id_is_withdrawn_from_it(tmp_path):
    with Listener() as listener, bench(tmp_path, listener.table()) as lab:
        lab.amend(scan := lab.signed("wrong"), "right")
        lab.settled()
        assert "The result for wrong was withdrawn." in lab.standing(scan).detail
        lab.amend(scan)
        lab.settled()
    assert summary(listener) == [("wrong", "F"), ("wrong", "C"), ("right", "F"), ("right", "C")]
    withdrawn = validated(listener.heard[1].text).observations
    assert withdrawn.keys() == listener.heard[0].observations.keys()
    assert {(obx[5], obx[11]) for obx in withdrawn.values()} == {("", "W")}


def test_a_rejected_result_is_held_with_the_reason_and_holds_up_no_other(tmp_path, caplog):
    with Listener(rejecting("S-1")) as listener, bench(tmp_path, listener.table()) as lab:
        rejected, other = lab.signed("S-1"), lab.signed("S-2")
        lab.settled()
        assert lab.standing(rejected)[:2] == (
            "held",
            "The LIS rejected the result for S-1: Unknown key identifier; No such order (AE).",
        )
        assert (lab.standing(other).state, len(listener.heard)) == ("arrived", 2)
        assert lab.store.prune(1, None) == 0
        listener.answer = accept
        send_again(lab.store, 1)
        lab.settled()
        assert lab.standing(rejected).state == "arrived"
    assert "rejected" in caplog.text
    assert "S-1" not in caplog.text


def test_a_slide_of_which_no_message_can_be_made_is_held_and_stops_no_other(tmp_path):
    with bench(tmp_path, {"folder": "share", "retry_s": 0.05}) as lab:
        broken, sound = lab.signed("S-1"), lab.signed("S-2")
        with lab.store.database.writing() as sql:
            sql.execute("UPDATE reports SET content = json_remove(content, '$.lines') WHERE scan = 1")
        wait_until(lab.store.outbox(LIS).held)
        (tmp_path / "share").mkdir()
        lab.settled()
        assert [lab.standing(scan).state for scan in (broken, sound)] == ["held", "arrived"]


def test_mending_the_sample_id_of_a_rejected_result_sends_it_as_final_and_withdraws_nothing(tmp_path):
    with Listener(rejecting("typo")) as listener, bench(tmp_path, listener.table()) as lab:
        lab.amend(lab.signed("typo"), "S-1")
        lab.settled()
        assert (summary(listener), lab.store.outbox(LIS).held()) == ([("typo", "F"), ("S-1", "F")], 0)


def test_a_held_result_never_lands_on_a_later_one_for_its_sample(tmp_path):
    with Listener(rejecting("S-1")) as listener, bench(tmp_path, listener.table()) as lab:
        scans = [lab.signed("S-1") for _ in range(3)]
        lab.settled()
        listener.answer = accept
        for sequence in (2, 3):
            send_again(lab.store, sequence)
            lab.settled()
        with pytest.raises(InputError, match="has since reached the LIS"):
            send_again(lab.store, 1)
        dismiss(lab.store, 1, "Reviewer A")
        assert [lab.standing(scan).state for scan in scans] == ["dismissed", "arrived", "arrived"]


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (drop, "closed the connection with no acknowledgement"),
        (late(3), "no acknowledgement in 1 s"),
        (lambda _: acknowledgement("another"), "does not acknowledge this message"),
        (lambda _: acknowledgement("another", "AR"), "does not acknowledge this message"),
        (lambda heard: acknowledgement(heard.control_id, ""), "does not acknowledge this message"),
        (lambda heard: f"\x0b{heard.text}\x1c\r", "does not acknowledge this message"),
        (lambda _: "\x0bMS\x1c\r\x0b\x1c\r\x0bMSH\x1c\r", "does not acknowledge this message"),
        (lambda _: "HTTP/1.1 400 Bad Request\x1c\r", "not MLLP"),
    ],
)
def test_without_its_own_acknowledgement_a_result_waits_and_holds_up_only_its_sample(
    tmp_path, answer, problem
):
    with (
        Listener(lambda heard: (answer if heard.sample == "S-1" else accept)(heard)) as listener,
        bench(tmp_path, listener.table(timeout_s=1)) as lab,
    ):
        lab.amend(stuck := lab.signed("S-1"))
        other = lab.signed("S-2")
        wait_until(lambda: lab.standing(other).state == "arrived")
        wait_until(lambda: problem in lab.problem())
        assert (lab.standing(stuck).state, summary(listener)) == ("waiting", [("S-1", "F"), ("S-2", "F")])
        listener.answer = lambda heard: acknowledgement("stale") + accept(heard).replace("\rMSA", "\r\nMSA")
        lab.settled()
    assert summary(listener)[2:] == [("S-1", "C")]


def test_results_wait_for_a_listener_that_is_down(tmp_path):
    port = free_port()
    with bench(tmp_path, {"host": "127.0.0.1", "port": port, "retry_s": 0.05}) as lab:
        lab.signed("S-1")
        assert f"cannot reach 127.0.0.1 on port {port}" in lab.problem()
        with Listener(port=port) as listener:
            lab.settled()
    assert summary(listener) == [("S-1", "F")]


def test_doctor_tries_the_link_and_sends_nothing(tmp_path):
    def verdict():
        return next(finding.status for finding in examine(rig) if finding.check == "LIS")

    with Listener() as listener:
        rig = rig_file(tmp_path, lis=listener.table())
        assert (verdict(), listener.heard) == ("ok", [])
    assert verdict() == "failed"


def test_tls_checks_the_listener_and_proves_the_device(tmp_path):
    for name in ("lis", "device", "stranger"):
        write_certificate(tmp_path, name)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "device.crt")
    tls.load_cert_chain(tmp_path / "lis.crt", tmp_path / "lis.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    with Listener(tls=tls) as listener:
        table = listener.table(host="localhost", certificate_file="device.crt", key_file="device.key")
        with bench(tmp_path, table | {"ca_file": "stranger.crt"}) as lab:
            lab.signed("S-1")
            assert "certificate verify failed" in lab.problem()
        assert not listener.heard
        with bench(tmp_path, table | {"ca_file": "lis.crt"}) as lab:
            lab.settled()
    assert summary(listener) == [("S-1", "F")]


def test_a_folder_takes_whole_files_whose_names_keep_the_order_and_is_never_made(tmp_path):
    with bench(tmp_path, {"folder": "share", "retry_s": 0.05}) as lab:
        lab.amend(lab.signed("../S-1"))
        assert "there is no folder" in lab.problem()
        (tmp_path / "share").mkdir()
        lab.settled()
    files = sorted((tmp_path / "share").iterdir())
    assert [validated(file.read_bytes().decode()).status for file in files] == ["F", "C"]


@pytest.mark.parametrize(("results", "kills"), [(12, 2), pytest.param(200, 50, marks=pytest.mark.acceptance)])
def test_every_result_arrives_in_order_through_kills_and_bad_acknowledgements(tmp_path, results, kills):
    """Half the kills fall between a message's arrival and its acknowledgement, the rest at random moments."""
    rng, answers_rng, port, timeout_s = random.Random(3), random.Random(4), free_port(), 0.5
    answers = {
        "dropped": drop,
        "late": late(2 * timeout_s),
        "wrong": lambda _: acknowledgement("another"),
        "missing": late(2 * timeout_s, drop),
        "right": accept,
    }
    given, ambush = Counter(), []

    def answer(heard):
        if ambush:
            served.kill()
            ambush.clear()
        given[kind := answers_rng.choices(list(answers), [1, 1, 1, 1, 6])[0]] += 1
        return answers[kind](heard)

    def post(scan, step, **body):
        body = json.dumps({"version": review_of(store, scan).version, **body}).encode()
        address = f"http://127.0.0.1:{port}/api/scans/{scan}/{step}"
        request = urllib.request.Request(address, body, {"X-Leukoscope": "1"})
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()

    with Listener(answer) as listener, Store(tmp_path / "bench-state") as store:
        scans = {f"S-{n}": stored_slide(store, CELLS, sample_id=f"S-{n}")[0] for n in range(results // 3)}
        order = sorted(
            rng.choices(list(scans), k=results), key=lambda sample: int(sample[2:]) + 4 * rng.random()
        )
        blows = {number: turn % 2 for turn, number in enumerate(rng.sample(range(results), kills))}
        rig = rig_file(tmp_path, lis=listener.table(timeout_s=timeout_s), web={"enabled": True, "port": port})
        expected = defaultdict(list)
        with Served(rig) as served:
            for number, sample in enumerate(order):
                post(scans[sample], "comment", comment=f"result {number}")
                post(scans[sample], "sign", reviewer="Reviewer A")
                expected[sample].append(("C" if expected[sample] else "F", f"result {number}"))
                if number in blows:
                    if blows[number]:
                        ambush.append(True)
                        wait_until(lambda: not (ambush and store.outbox(LIS).waiting()))
                        ambush.clear()
                    else:
                        time.sleep(rng.uniform(0, timeout_s))
                    served.kill()
                    served.start()
            wait_until(lambda: not store.outbox(LIS).waiting(), 600)
        lis = load_config(rig).lis
        standings = {
            standing_of(store, review_of(store, scans[each]).document, lis).state for each in expected
        }

    arrived = defaultdict(list)
    for heard in listener.heard:
        said = (heard.status, heard.observations["comment"][5])
        # A repeat may follow only itself: after its correction, it would undo that.
        if arrived[heard.sample][-1:] != [said]:
            arrived[heard.sample].append(said)
    assert (arrived, standings) == (expected, {"arrived"})
    assert len({validated(heard.text).control_id for heard in listener.distinct()}) == results
    assert len(listener.distinct()) == results
    print(
        f"{results} results for {len(expected)} samples in {len(listener.heard)} messages; answers: {dict(given)}"
    )
