import io
import json

import cv2
import pytest

from brokers import Mosquitto, wait_until
from devices import Client, device, rig_file
from pages import desk, drawn_field, review_of, stored_slide


def counted(web, files, **form):
    data = {"fields": [(io.BytesIO(data), name) for name, data in files], **form}
    return web.post("/api/uploads/k", data=data)


def upload(web, files, **form):
    answer = counted(web, files, **form)
    return web.post("/api/uploads/k/keep") if answer.status_code == 200 else answer


def test_the_stage_is_worked_within_its_limits(web):
    start = web.post("/api/jog", json={}).json["position"]
    moved = web.post("/api/jog", json={"x_um": 100}).json["position"]
    assert moved["x_um"] == pytest.approx(start["x_um"] + 100)
    for jog in ('{"z_um": 1e9}', '{"z_um": NaN}', '{"w_um": 1}', "["):
        assert web.post("/api/jog", data=jog).json["error"]
    assert web.get("/api/status").json["position"] == moved
    assert web.post("/api/slide/retract").json["slide"] == "retracted"
    assert "confirm" in web.post("/api/scans", json={}).json["error"]
    assert web.post("/api/slide/cancel").status_code == 404


def test_a_scan_is_watched_and_cancelled(web):
    scan = web.post("/api/scans", json={"sample_id": "S1", "target": 1000}).json["id"]
    wait_until(lambda: web.get(f"/api/scans/{scan}/map").json["cells"])
    assert web.get("/api/status").json["sample_id"] == "S1"
    assert web.post("/api/scans", json={}).json == {"error": "the device is scanning"}
    view = web.post("/api/view")
    assert view.mimetype == "image/jpeg"
    assert float(view.headers["X-Sharpness"]) > 0
    assert web.post("/api/cancel").json == {"cancelled": True}
    last = wait_until(lambda: web.get("/api/last-scan").json["last"])
    assert (last["id"], last["status"]) == (scan, "incomplete")


def test_saved_fields_are_counted_once_each_and_a_bad_one_loses_no_other(web, controller):
    field, um_per_px = drawn_field()
    png = cv2.imencode(".png", field)[1].tobytes()
    alone = controller.store.document(upload(web, [("a.png", png)], um_per_px=um_per_px).json["id"])
    files = [("../../a.png", png), ("copy.png", png), ("notes.png", b"text")]
    answer = upload(web, files, um_per_px=um_per_px, sample=json.dumps({"sample_id": "S1"}))
    result = controller.store.document(answer.json["id"])
    assert result["total"] == alone["total"] > 0
    assert (alone["status"], result["status"], result["sample_id"]) == ("complete", "incomplete", "S1")
    assert {cell["field"] for cell in result["cells"]} == {"../../a.png"}
    state = web.get(f"/api/scans/{result['id']}").json
    assert state["cautions"][-1].startswith("notes.png: ")
    assert web.get(f"/scans/{result['id']}/cells/{state['cells'][0]['id']}").mimetype.startswith("image/")


@pytest.mark.parametrize(
    ("files", "form", "cause"),
    [
        ([], {}, "choose 1 to 500"),
        ([("a.png", b"x")] * 501, {}, "choose 1 to 500"),
        ([("a.png", b"")], {}, "a.png: the file is empty"),
        ([("a.png", b"x")], {"um_per_px": "40"}, "µm per pixel must be at most 2"),
        ([("a.png", b"x")], {"sample": '{"sample_id": "a\\nb"}'}, "Sample id must not hold"),
    ],
)
def test_a_useless_upload_names_the_cause_and_stores_nothing(web, files, form, cause):
    assert cause in upload(web, files, **form).json["error"]
    assert "No slide has been scanned" in web.get("/scans").text


def test_a_count_is_stored_once_and_only_if_it_is_kept_before_it_is_cancelled(web):
    field, um_per_px = drawn_field()
    files = [("a.png", cv2.imencode(".png", field)[1].tobytes())]
    assert counted(web, files, um_per_px=um_per_px).json["total"] > 0
    assert web.post("/api/uploads/another/keep").status_code == 400
    assert web.post("/api/uploads/k/cancel").json == {"id": None}
    assert web.post("/api/uploads/k/keep").status_code == 400
    assert "No slide has been scanned" in web.get("/scans").text
    kept = upload(web, files, um_per_px=um_per_px).json
    assert web.post("/api/uploads/k/keep").json == web.post("/api/uploads/k/cancel").json == kept


def test_a_repeated_save_is_made_once_and_its_key_hides_no_later_change(web, controller):
    scan, cells = stored_slide(controller.store, ["neutrophil"])

    def label(key, version):
        step = {"version": version, "labels": {cells[0]: "blast"}}
        return web.post(f"/api/scans/{scan}/labels", json=step, headers={"Idempotency-Key": key})

    first = label("one", 0).json
    desk(controller.store, scan).comment("later")
    assert label("one", 0).json == first
    assert label("two", first["version"]).status_code == 409
    assert review_of(controller.store, scan).version == 2


def test_teaching_changes_no_slide_if_one_has_been_signed(web, controller):
    store = controller.store
    (first, cells), (second, more) = (stored_slide(store, ["neutrophil"]) for _ in range(2))
    desk(store, second).sign()
    slides = {
        first: {"version": 0, "labels": {cells[0]: "blast"}},
        second: {"version": 1, "labels": {more[0]: "blast"}},
    }
    assert "signed" in web.post("/api/teach/labels", json={"slides": slides}).json["error"]
    assert [review_of(store, scan).labels for scan in slides] == [{}, {}]


def test_each_revision_keeps_its_own_report(web, controller):
    scan, cells = stored_slide(controller.store, ["blast"], sample_id='../"a"; b')
    desk(controller.store, scan).sign()
    desk(controller.store, scan).label({cells[0]: "monocyte"})
    desk(controller.store, scan).sign()
    first, now = (web.get(f"/scans/{scan}/report.html{query}") for query in ("?revision=1", ""))
    assert "Superseded by revision 2" in first.text
    assert "<figcaption>Blast" in first.text
    assert "<figcaption>Monocyte" in now.text
    assert "Blast (model) → <b>Monocyte" in web.get(f"/scans/{scan}/trail").text
    disposition = web.get(f"/scans/{scan}/report.fhir.json").headers["Content-Disposition"]
    assert disposition == "attachment; filename=a_b_scan-1_revision-2.fhir.json"
    for path in ("report.html?revision=3", "report.html?revision=-1", "report.pdf", f"cells/{10**30}"):
        assert web.get(f"/scans/{scan}/{path}").status_code in (400, 404)


def test_each_signed_revision_is_published_and_no_draft(tmp_path):
    with (
        Mosquitto(tmp_path) as mosquitto,
        Client(mosquitto.broker) as client,
        device(rig_file(tmp_path, mosquitto)) as service,
    ):
        store = service.controller.store
        scan, cells = stored_slide(store, ["unidentified"], sample_id="a/#/+")
        for label in ("monocyte", "blast"):
            desk(store, scan).label({cells[0]: label})
            desk(store, scan).sign()
        wait_until(lambda: len(client.heard("result")) == 3)
        results = client.heard("result")
    assert [(result["revision"], result["review"], result["counts"]["blast"]) for result in results] == [
        (0, "unreviewed", 0),
        (1, "signed", 0),
        (2, "signed", 1),
    ]
    assert {(result["id"], result["sample_id"]) for result in results} == {(scan, "a/#/+")}
