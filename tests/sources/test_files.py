"""Whatever is in a folder is read rightly or named."""

import cv2
import numpy as np
import pytest
import tifffile

from leukoscope.cli.main import main
from leukoscope.images import images_in


@pytest.fixture
def field(sheet):
    return sheet.image[:768, :1024]


def save(path, image):
    path.parent.mkdir(exist_ok=True)
    cv2.imwrite(str(path), image)
    return path


def test_every_page_of_a_tiff_is_counted_but_not_its_thumbnail(sheet, tmp_path, count):
    pages = [sheet.image[:700, :1000], sheet.image[800:, 1100:]]
    with tifffile.TiffWriter(tmp_path / "pages.tif") as tiff:
        for page in pages:
            tiff.write(page[..., ::-1], compression="lzw")
        tiff.write(pages[0][::8, ::8], subfiletype=1)
    apart = count(*(save(tmp_path / f"{n}.png", page) for n, page in enumerate(pages)))[1]
    status, result, _ = count(tmp_path / "pages.tif")
    assert (status, result["fields"], result["counts"]) == (0, 2, apart["counts"])
    assert {cell["field"][-6:] for cell in result["cells"]} == {"page 1", "page 2"}


def test_a_tiff_that_lost_its_last_page_is_named(field, tmp_path, count):
    with tifffile.TiffWriter(path := tmp_path / "pages.tif") as tiff:
        for _ in range(2):
            tiff.write(field, metadata=None)
    with tifffile.TiffFile(path) as tiff:
        second = tiff.pages[1].offset
    path.write_bytes(path.read_bytes()[:second])
    status, _, said = count(path)
    assert (status, "truncated" in said) == (1, True)


def test_a_phones_heic_is_counted(field, tmp_path, count):
    import pillow_heif

    pillow_heif.encode("BGR", field.shape[1::-1], field.tobytes(), tmp_path / "IMG_1.HEIC", quality=90)
    _, result, _ = count(tmp_path)
    assert result["total"] == count(save(tmp_path / "a.png", field))[1]["total"] > 0


def test_what_is_no_field_is_named_and_the_rest_are_counted(field, tmp_path, count):
    good = count(save(tmp_path / "good.png", field))[1]
    save(tmp_path / "black.png", np.random.default_rng(0).integers(0, 12, field.shape, np.uint8))
    screen = np.full(field.shape, 245, np.uint8)
    screen[:60] = 150, 50, 110
    for line in range(12):
        cv2.putText(screen, "Results of the day", (30, 120 + 50 * line), 0, 0.8, (60, 20, 40), 2, cv2.LINE_AA)
    save(tmp_path / "screen.jpg", screen)
    (tmp_path / "raw.CR2").write_bytes(b"a camera's own")
    save(tmp_path / ".hidden.png", field)
    (tmp_path / "._good.png").touch()
    status, result, said = count(tmp_path, "--um-per-px", 0.25)
    assert (status, result["status"], result["fields"], result["total"]) == (
        1,
        "incomplete",
        1,
        good["total"],
    )
    for error, cause in zip(result["errors"], ("is black", "raw.CR2", "screenshot"), strict=True):
        assert cause in error
    assert f"Passed over 1 hidden pictures: {tmp_path}/.hidden.png" in said


def test_folders_of_several_samples_are_pooled_only_if_each_is_named(sheet, field, tmp_path, count):
    save(tmp_path / "Ada/1.png", field)
    assert count(tmp_path)[1]["fields"] == 1
    save(tmp_path / "Ben/1.png", sheet.image[768:, 1024:])
    status, result, said = count(tmp_path)
    assert (status, result) == (1, None)
    assert "different samples" in said
    assert count(tmp_path / "Ada", tmp_path / "Ben")[1]["fields"] == 2


@pytest.mark.parametrize(
    "stated",
    [
        {"resolution": (1e4 / 0.26, 1e4 / 0.26), "resolutionunit": "centimeter"},
        {"imagej": True, "resolution": (1 / 0.26, 1 / 0.26), "metadata": {"unit": "micron"}},
        {"ome": True, "metadata": {"PhysicalSizeX": 260, "PhysicalSizeXUnit": "nm"}},
    ],
)
def test_the_scale_that_a_file_states_is_used(field, tmp_path, count, stated):
    tifffile.imwrite(tmp_path / "a.tif", field[..., ::-1], **stated)
    assert count(tmp_path)[1]["um_per_px"] == pytest.approx(0.26)


@pytest.mark.parametrize(
    ("um_per_px", "says"), [(0.1, "contradict the file's 0.1"), (85, "from the red cells:")]
)
def test_the_red_cells_overrule_a_wrong_or_a_printers_scale(field, tmp_path, count, um_per_px, says):
    tifffile.imwrite(tmp_path / "a.tif", field[..., ::-1], resolution=(25_400 / um_per_px,) * 2)
    _, result, said = count(tmp_path)
    assert result["um_per_px"] == pytest.approx(0.25, rel=0.12)
    assert says in said


@pytest.mark.parametrize("given", [2, 0.6, 0.025])
def test_a_given_scale_that_the_red_cells_contradict_is_refused(field, tmp_path, count, given):
    status, result, said = count(save(tmp_path / "a.png", field), "--um-per-px", given)
    assert (status, result) == (1, None)
    assert "the red cells show about 0.2" in said


def test_a_folder_may_mix_objectives(sheet, field, tmp_path, count):
    for number, part in enumerate((field, sheet.image[768:, :1024], sheet.image[768:, 1024:])):
        save(tmp_path / f"{number}.png", part)
    save(
        tmp_path / "oil.png",
        cv2.resize(sheet.image[:307, 1100:1510], (1024, 768), interpolation=cv2.INTER_CUBIC),
    )
    scales = [float(note.split(": ")[1][:5]) for note in count(tmp_path)[1]["notes"] if "Scale" in note]
    assert scales == pytest.approx([0.25, 0.1], rel=0.15)


def test_coarse_pictures_are_blamed_on_the_magnification(sheet, tmp_path, count):
    coarse = cv2.resize(sheet.image, None, fx=0.4, fy=0.4, interpolation=cv2.INTER_AREA)
    said = count(save(tmp_path / "a.png", coarse))[2]
    assert "magnification is too low" in said
    assert "40× objective" in said


@pytest.mark.parametrize("scale", [[], ["--um-per-px", "0.25"]])
def test_classify_sends_a_whole_field_to_count(field, tmp_path, capfd, scale):
    assert main(["classify", str(save(tmp_path / "a.png", field)), *scale]) == 1
    out, said = capfd.readouterr()
    assert (out, "use `leukoscope count`" in said) == ("", True)


def test_granular_cells_and_smudges_are_not_taken_for_fields(data, capfd):
    cells = images_in(data / "cells/jhu/train/smudge")[:40] + images_in(data / "cells/marrow/train")[::60]
    assert main(["classify", *map(str, cells)]) == 0
