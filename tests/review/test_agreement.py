import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from devices import rig_file, stored_scan
from leukoscope.cli.main import main
from leukoscope.domain.request import ScanRequest
from leukoscope.errors import InputError
from leukoscope.quality.agreement.compare import compare
from leukoscope.quality.agreement.distributions import fisher_p, student_t95
from leukoscope.quality.agreement.manual import read_manual
from leukoscope.reports.formats import write_report
from pages import desk, example, stored_slide


def two(neutrophils, total=100):
    return Counter(neutrophil=neutrophils, lymphocyte=total - neutrophils)


def table(tmp_path, text):
    path = tmp_path / "manual.csv"
    path.write_text(text, encoding="utf-8")
    return path


@given(st.integers(0, 60), st.integers(1, 400), st.integers(0, 60), st.integers(1, 400))
def test_fishers_test_is_scipys(seen, unseen, other_seen, other_unseen):
    expected = stats.fisher_exact([[seen, unseen], [other_seen, other_unseen]]).pvalue
    found = fisher_p(seen, seen + unseen, other_seen, other_seen + other_unseen)
    assert found == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("degrees", [1, 2, 9, 39, 999])
def test_students_t_is_scipys(degrees):
    assert student_t95(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-4)


def test_a_small_study_worked_out_on_paper():
    manual = {"a": [two(48), two(52)], "b": [two(60)], "c": [two(40)]}
    device = {"a": [two(58), two(52)], "b": [two(64)], "c": [two(64)]}
    neutrophil, lymphocyte = compare(manual, device)
    assert (neutrophil.bias, lymphocyte.bias) == (10, -10)
    assert neutrophil.bias_interval95 == pytest.approx((10 - 30.22, 10 + 30.22), abs=0.01)
    assert neutrophil.limits_of_agreement == pytest.approx((10 - 23.84, 10 + 23.84), abs=0.01)
    assert [pair.within_limits for pair in neutrophil.pairs] == [True, True, False]
    assert neutrophil.device_repeatability.sd == pytest.approx(18**0.5)
    assert neutrophil.device_repeatability.binomial_sd == pytest.approx((55 * 45 / 100) ** 0.5)
    assert neutrophil.manual_repeatability.sd == pytest.approx(8**0.5)


@pytest.mark.parametrize(("error", "fewest", "most"), [(0, 186, 200), (0.12, 0, 80)])
def test_a_perfect_device_agrees_and_a_biased_one_does_not(error, fewest, most):
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.3, 0.7, 200)

    def counts(shift):
        return {
            str(n): [two(int(rng.binomial(200, p + shift)), 200) for _ in "12"] for n, p in enumerate(truth)
        }

    neutrophil = compare(counts(0), counts(error))[0]
    assert fewest <= neutrophil.within_limits <= most
    assert neutrophil.bias == pytest.approx(100 * error, abs=1)
    assert neutrophil.device_repeatability.sd == pytest.approx(
        neutrophil.device_repeatability.binomial_sd, rel=0.15
    )


def test_reactive_lymphocytes_are_lymphocytes_unless_the_laboratory_parts_them():
    device = {"a": [Counter(neutrophil=50, lymphocyte=40, reactive_lymphocyte=10)]}
    assert [each.bias for each in compare({"a": [two(50)]}, device)] == [0, 0]
    parted = Counter(neutrophil=50, lymphocyte=50, reactive_lymphocyte=0)
    assert [each.bias for each in compare({"a": [parted]}, device)] == [0, -10, 10]


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("sample,neutrophil,lymphocyte\n007,125,75", None),
        (
            "\ufeffMarch\n\nSample ID;Segs;Bands;Lymphs;NRBC;Examiner;Date\r\n007;120;5;75;3;2;1.3.2026\r\n;;;;;;",
            None,
        ),
        ("Accession,NEUT,LYMPH,MONO,Smudge cells,Total\n007,125.0,75,-,40,200", None),
        ("sample;Neutrophils (%);Lymphocytes (%);Cells counted\n007;62,5;37,5;200", None),
        ("sample,neutrophils,lymphocytes,remark\n 007 ,62.5%,37.5 %,clumps", 200),
        ("sample,neut,lymph,n\n007,1.25E+02,75,2.00E+02\nTotal,125,75,200", None),
        ("sample,Neut%,Lymph%\n007,63,38", 200),
        ("sample,WBC x10^9/L,Neut %,Neut (10⁹/L),Lymph %,Lymph abs\n007,8,62.5,5,37.5,3", 200),
        ("sample,neut,lymph,Total (10^9/L)\n007,125,75,8", None),
    ],
)
def test_a_count_reads_the_same_however_it_is_written(tmp_path, text, cells):
    samples, _ = read_manual(table(tmp_path, text), cells, [])
    assert samples == {"007": [two(125, 200)]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sample,neut,lymph,monocites\na,60,30,10", "'monocites' is no class"),
        ("sample,neut %,lymph %\na,60,40", "line 2: percentages need the cells counted"),
        ("sample,neut,lymph\na,0.6,0.4", "percentages need"),
        ("sample,neut,lymph,total\na,120,70,200", "add up to 190"),
        ("sample,neut,lymph,mono,eos\na,6,30,7,3", "line 2: the white cells add up to 46, not a multiple"),
        ("sample,neut,lymph,mono,eos\na,5,35,7,3", "add up to 50"),
        ("sample,neut,lymph,total\na,60,40,100\nb,6,40,", "line 3: the white cells add up to 46"),
        ("sample,neut,lymph\na,120,80\nb,12,88", "line 3: the white cells add up to 100, not 200"),
        ("sample,neut,lymph,total\na,12,88,200\nb,120,80,200", "line 2: .* add up to 100, not 200"),
        ("sample,neut,lymph,total\na,62,40,100", "add up to 102, not 100"),
        ("sample,NEUT#,LYMPH#\na,4,2", "add up to 6"),
        ("sample,neut,lymph,total\na,60,40,1.000", "total is '1.000'"),
        ("sample,neut,lymph\na,1.000,400", "neut is '1.000'"),
        ("sample,neut,lymph,total,cells\na,60,40,100,200", "different totals"),
        ("sample,neut,neut %,lymph\na,120,60,80", "percent and others not"),
        ("sample,neut,lymph\na,60,#N/A", "lymph is '#N/A'"),
        ("sample,neut,lymph\na,-5,40", "neut is '-5'"),
        ("sample,neut,lymph\na,,", "no cell was counted"),
        ("sample,neut,lymph\n,60,40", "sample id is empty"),
        ("sample,neut,lymph\n", "no row"),
        ("sample,date\na,today", "a column for each class"),
        ("neut,lymph\n60,40", "sample"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_manual(table(tmp_path, text), None, [])


@pytest.mark.parametrize(
    "unit",
    [
        "(10^9/L)",
        "(×10⁹/L)",
        "x10E9/l",
        "[10*3/uL]",
        "(G/L)",
        "K/µL",
        "(/mm³)",
        "(per µl)",
        "abs",
        "(absolute)",
    ],
)
def test_concentrations_are_not_cells_even_where_they_add_up(tmp_path, unit):
    with pytest.raises(InputError, match="is a concentration"):
        read_manual(table(tmp_path, f"sample,Neut {unit},Lymph {unit}\na,8,92"), 100, [])


@given(
    st.lists(st.integers(0, 200), min_size=3, max_size=3),
    st.integers(0, 3),
    st.integers(0, 999),
    st.booleans(),
)
def test_one_mistyped_number_in_a_table_of_counts_is_refused(
    tmp_path_factory, cuts, column, typed, has_total
):
    row = np.diff([0, *sorted(cuts), 200])
    assume(typed != row[column])
    row[column] = typed
    lines = ["sample,neut,lymph,mono,eos", "a,120,60,14,6", "b," + ",".join(map(str, row))]
    path = table(tmp_path_factory.mktemp("typo"), "\n".join(lines))
    with pytest.raises(InputError, match="line 3"):
        read_manual(path, 200 if has_total else None, [])


def test_agree_reads_the_store_as_the_model_counted_or_as_signed(store, tmp_path, capsys):
    scan, cells = stored_slide(store, ["neutrophil"] * 2 + ["lymphocyte"] * 2, sample_id="mistyped")
    desk(store, scan).label({cells[2]: "neutrophil"})
    desk(store, scan).describe(ScanRequest(sample_id="a"))
    desk(store, scan).sign()
    stored_slide(store, ["lymphocyte"], sample_id="a", status="incomplete")
    manual = table(tmp_path, "sample,neut,lymph,hb\na,75,25,13\nb,50,50,14")
    command = ["agree", str(manual), "--config", str(rig_file(tmp_path)), "--ignore", "Hb", "--json"]
    for options, review, bias in (([], "unreviewed", -25), (["--signed"], "signed", 0)):
        assert main(command + options) == 0
        study = json.loads(capsys.readouterr().out)
        assert (study["review"], study["samples"], study["classes"]["neutrophil"]["bias"]) == (
            review,
            1,
            bias,
        )
        notes = " ".join(study["notes"])
        assert all(part in notes for part in ("counts of 100 cells", "incomplete", "1 of 2 samples: 'b'"))


def test_agree_reads_result_files_once_each_and_plots_them(store, tmp_path, capsys):
    (folder := tmp_path / "results").mkdir()
    (folder / "by-name.json").write_text(json.dumps(stored_scan(store, two(6, 10).elements())))
    (folder / "x.json").write_text(json.dumps(stored_scan(store, two(1, 10).elements(), sample_id="<b>")))
    manual, page = table(tmp_path, "sample,neut,lymph\nby-name,60,40\n<b>,90,10"), tmp_path / "study.html"
    assert (
        main(["agree", str(manual), "--results", str(folder), str(folder / "x.json"), "--report", str(page)])
        == 0
    )
    text, html = capsys.readouterr().out, page.read_text(encoding="utf-8")
    assert "-40.0" in text
    assert "Repeatability" not in text
    assert (html.count("<circle"), html.count('class="outside"')) == (8, 4)
    assert "&lt;b&gt;: manual 90.0%" in html
    again = ["agree", str(manual), "--results", str(folder), "--report", str(page)]
    assert main(again) == 0
    page.write_text("my own notes")
    assert (main(again), page.read_text()) == (1, "my own notes")


def test_other_json_among_the_results_is_named_but_a_broken_result_stops_it(store, tmp_path, capsys):
    (folder := tmp_path / "results").mkdir()
    document = stored_scan(store, two(6, 10).elements(), sample_id="a")
    for name in ("a.json", "a.fhir.json"):
        write_report(folder / name, document, [])
    (folder / "list.json").write_text("[]")
    command = ["agree", str(table(tmp_path, "sample,neut,lymph\na,60,40")), "--json", "--results"]
    for paths in ([folder], sorted(folder.iterdir())):
        assert main([*command, *map(str, paths)]) == 0
        study = json.loads(capsys.readouterr().out)
        assert (study["samples"], study["classes"]["neutrophil"]["bias"]) == (1, 0)
        assert "'a.fhir.json', 'list.json'" in study["notes"][-1]
    for broken in (json.dumps(document)[:-9], json.dumps(document | {"counts": None})):
        (folder / "b.json").write_text(broken)
        assert main([*command, str(folder)]) == 1
        assert "b.json: not a Leukoscope result" in capsys.readouterr().err


def test_agree_with_nothing_to_compare_fails_with_the_cause(store, tmp_path, capsys):
    manual = table(tmp_path, "sample,neut,lymph\n7,60,40")
    stored_scan(store, sample_id="007")
    assert main(["agree", str(manual), "--config", str(rig_file(tmp_path))]) == 1
    assert "must match exactly" in capsys.readouterr().err
    assert main(["agree", str(manual), "--results", str(manual)]) == 1
    assert "not a Leukoscope result" in capsys.readouterr().err


def test_the_documented_table_is_read(tmp_path):
    samples, _ = read_manual(table(tmp_path, example("validation.md", "csv")), None, [])
    assert [count["neutrophil"] for count in samples["H-001"]] == [118, 124]


def test_stages_of_immature_granulocytes_are_added(tmp_path):
    samples, notes = read_manual(table(tmp_path, "sample,neut,Myelocytes,Metamyelocytes\na,5,1,2"), 8, [])
    assert samples == {"a": [Counter(neutrophil=5, immature_granulocyte=3)]}
    assert "myelocytes + metamyelocytes" in notes[-1]
