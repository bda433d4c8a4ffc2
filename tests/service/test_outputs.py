"""A path given for output never costs the user another file."""

import resource
import stat
import subprocess
import sys
from importlib import resources

import pytest

from leukoscope import outputs
from leukoscope.cli.main import main
from leukoscope.errors import InputError
from leukoscope.images import write_image
from leukoscope.reports import MEDIA_TYPES
from pages import drawn_field

OTHER_FILES = {
    "manual.csv": "sample_id,neutrophil,lymphocyte\nS1,60,40\n",
    "quoted.csv": '\ufeff"sample_id","neutrophil"\n"S1",60\n',
    "notes.html": "<!doctype html><title>Differential counts, our procedure</title>",
    "calibration-40x.json": '{"version":1}',
    "patient.fhir.json": '{"resourceType": "DiagnosticReport", "id": "theirs"}',
}


@pytest.fixture(scope="module")
def count(tmp_path_factory):
    field, um_per_px = drawn_field()
    path = tmp_path_factory.mktemp("fields") / "field.png"
    write_image(path, field)
    return ["count", str(path), "--um-per-px", str(um_per_px), "--report"]


@pytest.mark.parametrize("command", [["count", "x.png"], ["demo"], ["scan", "--config", "x.toml"]])
@pytest.mark.parametrize("name", OTHER_FILES)
def test_a_report_never_replaces_a_file_of_another_kind(tmp_path, capsys, command, name):
    (tmp_path / name).write_text(OTHER_FILES[name], encoding="utf-8")
    with pytest.raises(SystemExit):
        main([*command, "--report", str(tmp_path / name)])
    assert f"{name} is not a Leukoscope report" in capsys.readouterr().err
    assert (tmp_path / name).read_text(encoding="utf-8") == OTHER_FILES[name]


@pytest.mark.parametrize("ending", MEDIA_TYPES)
def test_a_report_replaces_an_empty_file_or_an_earlier_report_and_keeps_its_link_and_mode(
    tmp_path, count, ending
):
    report, link = tmp_path / "private", tmp_path / f"latest.{ending}"
    report.touch(mode=0o600)
    link.symlink_to(report)
    assert main([*count, str(link)]) == 0
    first = report.read_bytes()
    assert main([*count, str(link)]) == 0
    assert report.read_bytes() not in (b"", first)
    assert link.is_symlink()
    assert stat.S_IMODE(report.stat().st_mode) == 0o600


def test_a_disk_that_takes_no_more_leaves_the_earlier_report(tmp_path, count):
    report = tmp_path / "report.html"
    main([*count, str(report)])
    earlier = report.read_bytes()
    run = subprocess.run(
        [sys.executable, "-B", "-m", "leukoscope", *count, report],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        capture_output=True,
        text=True,
    )
    assert (run.returncode, f"{report}'" in run.stderr) == (1, True)
    assert report.read_bytes() == earlier
    assert list(tmp_path.iterdir()) == [report]


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_refused_as_output_under_any_name(tmp_path, link):
    model, other_name = tmp_path / "site.lkm", tmp_path / "new.lkm"
    model.write_bytes(resources.files("leukoscope.model").joinpath("default.lkm").read_bytes())
    getattr(other_name, link)(model)
    outputs.check_output(other_name, outputs.MODEL, [None, tmp_path / "absent"])
    with pytest.raises(InputError, match="is an input"):
        outputs.check_output(other_name, outputs.MODEL, [model])


@pytest.mark.parametrize(
    "kind", [outputs.MODEL, outputs.NETWORK, outputs.PLOT, outputs.STUDY, outputs.AGREEMENT]
)
def test_no_output_replaces_labels_a_picture_or_a_folder(tmp_path, kind):
    (tmp_path / "labels.csv").write_text("path,label\ncell.png,blast\n")
    write_image(tmp_path / "cell.png", drawn_field()[0])
    for path in (tmp_path, *tmp_path.iterdir()):
        with pytest.raises(InputError, match=r"will not be replaced|cannot be written"):
            outputs.check_output(path, kind)
