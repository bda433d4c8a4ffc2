import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devices import rig_file
from leukoscope.cli.main import main
from leukoscope.config.report import ReportSection
from leukoscope.reports.content import content_of
from leukoscope.reports.findings import findings
from leukoscope.reports.formats import report_text
from leukoscope.store.scans import Store
from listeners import Heard, plain, validated
from pages import desk, stored_slide

CELLS = ["neutrophil"] * 17 + ["lymphocyte"] * 2 + ["blast", "erythroblast"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with Store(tmp_path_factory.mktemp("state")) as store:
        yield store


@pytest.fixture(scope="module")
def signed(store):
    scan, _ = stored_slide(store, CELLS, sample_id="S-17", wbc_10e9_per_l=0.4)
    desk(store, scan).comment("Telephoned.\nAsk for a repeat.")
    desk(store, scan).grade({"schistocytes": "2+"})
    return desk(store, scan, "Ana Ñúñez").sign().document


def message(document, **hl7):
    return validated(report_text("hl7", document, [], ReportSection(hl7=hl7)))


def test_a_signed_result_has_codes_units_ranges_marks_findings_and_the_comment(signed):
    heard = message(signed)
    found = heard.observations
    assert (heard.sample, heard.status, heard.segments("MSH")[0][11]) == ("S-17", "F", "P")
    assert found["26511-6"][5:9] == ["85.0", "%^^UCUM", "45-84", "H"]
    assert found["26499-4"][5:9] == ["0.34", "10*9/L^^UCUM", "2-7", "LL"]
    assert found["19048-8"][5:7] == ["5.0", "/100{WBCs}^^UCUM"]
    assert {obx[11] for obx in found.values()} == {"F"}
    assert ["2+" in obx[5] for obx in found.values() if "chistocytes" in obx[3]] == [True]
    assert "critical_value" in found["flags"][5]
    assert found["comment"][5] == "Telephoned. Ask for a repeat."
    assert {"Telephoned.", "Ask for a repeat."} <= set(heard.notes)
    assert heard.segments("OBR")[0][32] == "&Ana Ñúñez"


def test_the_status_is_r_until_signed_and_c_only_for_a_correction(store):
    scan, cells = stored_slide(store, CELLS)
    documents = [store.document(scan), desk(store, scan).sign().document]
    documents.append(desk(store, scan, "Reviewer B").countersign().document)
    documents.append(desk(store, scan).label({cells[0]: "monocyte"}).document)
    documents.append(desk(store, scan).sign().document)
    heard = [message(document) for document in documents]
    assert [each.status for each in heard] == ["R", "F", "F", "R", "C"]
    assert len({each.control_id for each in heard}) == 5
    assert "This result is unreviewed." in heard[0].notes


def test_a_platelet_estimate_beside_clumps_is_sent_as_a_lower_bound(signed):
    estimate = {
        "per_1000_red_cells": 20,
        "rbc_10e12_per_l": 4,
        "platelets_10e9_per_l": 80,
        "lower_bound": True,
    }
    document = {key: value for key, value in signed.items() if key != "report"}
    found = message({**document, "platelet_estimate": estimate}).observations.values()
    assert ">=^80" in [obx[5].removesuffix(".0") for obx in found if obx[2] == "SN"]


def test_a_laboratorys_own_codes_come_first_and_an_empty_one_leaves_the_observation_out(signed):
    heard = message(signed, order_code="DIFF", codes={"neutrophil_percent": "NE%", "flags": ""})
    assert heard.observations["NE%"][3].split("^")[2::] == [
        "L",
        "26511-6",
        "Neutrophil per 100 white cells",
        "LN",
    ]
    assert "flags" not in heard.observations
    assert heard.segments("OBR")[0][4].startswith("DIFF^")


def test_every_observation_can_be_given_a_code_but_no_misspelt_one_and_no_code_twice(signed):
    estimate = {
        "per_1000_red_cells": 20,
        "rbc_10e12_per_l": 4,
        "platelets_10e9_per_l": 80,
        "lower_bound": False,
    }
    document = {key: value for key, value in signed.items() if key != "report"} | {
        "platelet_estimate": estimate
    }
    document["absolute"] = {**signed["absolute"], "corrected_for_erythroblasts": True}
    keys = [finding.key for finding in findings(document, content_of(document, ReportSection()))]
    codes = {key: f"L{number}" for number, key in enumerate([*keys, "flags", "comment"])}
    assert list(message(document, codes=codes).observations) == list(codes.values())
    with pytest.raises(ValueError, match="did you mean neutrophil_percent"):
        message(signed, codes={"neutrophils_percent": "NE"})
    with pytest.raises(ValueError, match="NE is the code of two"):
        message(signed, codes={"neutrophil_percent": "NE", "neutrophil_absolute": "NE"})


TYPED = st.lists(st.sampled_from([*'|^~\\&"# aé血🩸', "\\F\\", "OBX|9|"]), min_size=1, max_size=7).map(
    "".join
)


@settings(max_examples=8)
@given(TYPED.map(str.strip).filter(bool))
def test_what_people_type_stays_text(signed, text):
    heard = message({**signed, "sample_id": text, "comment": f"{text}\r\x1c\r\x0bOBX|1", "reviewer": text})
    assert heard.sample == plain(heard.segments("OBR")[0][32][1:]) == text
    assert plain(heard.observations["comment"][5]) == f"{text} OBX|1"
    assert len(heard.segments("OBX")) == report_text("hl7", signed, [], ReportSection()).count("\rOBX|")
    assert not {"\x0b", "\x1c"} & set(heard.text)


def test_two_quotation_marks_are_not_sent_as_hl7s_null(signed):
    heard = Heard(report_text("hl7", {**signed, "sample_id": '""'}, [], ReportSection()))
    assert (heard.sample, '""' in heard.text) == ('""', False)


def test_a_scan_writes_its_report_as_an_unverified_test_message(tmp_path):
    rig = rig_file(tmp_path, **{"report.hl7": {"sending_facility": "Hôpital A&B"}})
    for _ in range(2):
        assert main(["scan", "--config", str(rig), "--loaded", "--report", str(tmp_path / "a.hl7")]) == 0
    heard = validated((tmp_path / "a.hl7").read_bytes().decode())
    header = heard.segments("MSH")[0]
    assert (heard.status, header[4], header[11]) == ("R", "Hôpital A\\T\\B", "T")
