import re
import sys

import numpy as np
import pytest
import tifffile
from benchmarks import composed

from leukoscope.images.tiff import Slide
from leukoscope.simulator.smear import Smear

SIZE_PX = (960, 720)


@pytest.fixture(scope="module")
def hand(sheet):
    return composed.hand_path(sheet, SIZE_PX, 210, np.random.default_rng(2))


@pytest.fixture(scope="module")
def video(sheet, hand, tmp_path_factory):
    composed.write_video(path := tmp_path_factory.mktemp("video") / "IMG_1.MOV", sheet, SIZE_PX, hand)
    return path


@pytest.fixture(scope="module")
def thick():
    return composed.sheet_of(Smear(1, 100, thickness=3), (1024, 1024), 0.25)


def frame_of(cell):
    return round(30 * float(cell["field"].split()[-2]))


def test_a_video_gives_each_cell_once_from_a_sharp_frame(sheet, hand, video, count, tmp_path):
    status, result, _ = count(video.parent, "--marked", tmp_path)
    found = [hand[frame_of(cell), :2] + (cell["x_px"], cell["y_px"]) for cell in result["cells"]]
    due, seen, twice = composed.marks(sheet.cells_px, found, 0.25, composed.shown_sharp(sheet, SIZE_PX, hand))
    assert (status, seen, twice) == (0, due, 0)
    assert due >= 5
    assert max(hand[frame_of(cell), 2] for cell in result["cells"]) < 0.8
    assert len(list(tmp_path.iterdir())) == result["fields"]


def test_a_damaged_video_keeps_what_came_before_and_is_incomplete(video, tmp_path, count):
    data = bytearray(video.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 5000] = bytes(5000)
    (tmp_path / "a.mp4").write_bytes(data)
    status, result, said = count(tmp_path)
    assert (status, result["status"], result["total"] > 0) == (1, "incomplete", True)
    assert re.search(r"damaged.*only its first \d s", said)


def test_a_truncated_avi_is_named(sheet, hand, tmp_path, count):
    composed.write_video(path := tmp_path / "a.avi", sheet, SIZE_PX, hand[30:120], "mjpeg")
    assert count(path)[0] == 0
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 3])
    assert "truncated" in count(path)[2]


def test_a_video_of_the_thick_end_is_refused(thick, tmp_path, count):
    composed.write_video(tmp_path / "a.mp4", thick, SIZE_PX, np.zeros((8, 3)))
    status, result, said = count(tmp_path, "--um-per-px", 0.25)
    assert (status, result["status"], "no frame shows the monolayer" in said) == (1, "failed", True)


def test_a_playlist_is_not_followed_to_another_file(video, tmp_path, count):
    (tmp_path / "other.mov").symlink_to(video)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mov\n")
    assert "not a video" in count(tmp_path / "list.mp4")[2]


def test_without_the_extra_a_video_says_what_to_install(video, count, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    assert "leukoscope[phone]" in count(video)[2]


def places(result):
    return [
        np.array(re.findall(r"\d+", cell["field"])[-2:], int) + (cell["x_px"], cell["y_px"])  # noqa: RUF005
        for cell in result["cells"]
    ]


@pytest.mark.parametrize("stated", [True, False])
def test_a_slide_is_counted_in_its_monolayer_up_to_the_target(sheet, thick, tmp_path, count, stated):
    composed.write_slide(tmp_path / "a.svs", sheet, thick.image, 40, stated)
    status, result, _ = count(tmp_path, "--target", 15)
    assert (status, result["um_per_px"]) == (0, pytest.approx(0.25, rel=0 if stated else 0.12))
    assert 15 <= result["total"] < 30
    assert min(x for x, _ in places(result)) > 0.58 * 40 * composed.SLIDE_TILE_PX


@pytest.mark.parametrize(
    "layout", [{"compression": "jpeg"}, {"compression": "zlib", "planarconfig": "separate"}]
)
def test_a_small_pyramid_gives_every_cell_once(sheet, tmp_path, count, layout):
    pixels = sheet.image[..., ::-1]
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        for level, part in ((pixels, {"subifds": 1}), (pixels[::4, ::4], {"subfiletype": 1})):
            level = np.moveaxis(level, 2, 0) if "planarconfig" in layout else level
            tiff.write(
                level, tile=(240, 240), photometric="rgb", metadata={"PhysicalSizeX": 0.25}, **layout, **part
            )
    _, result, said = count(tmp_path)
    assert composed.marks(sheet.cells_px, places(result), 0.25) == (len(sheet.cells_px),) * 2 + (0,)
    assert "fewer than the target of 200" in said


def test_a_damaged_tile_is_named(sheet, thick, tmp_path):
    composed.write_slide(path := tmp_path / "a.svs", sheet, thick.image, 5)
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages.first.dataoffsets[8] + 9000)
        file.write(bytes(3000))
    slide = Slide(path, "a.svs")
    assert slide.window(0, 0, 900, 900).min() > 230
    with pytest.raises(ValueError, match=r"a\.svs at 1500, 500: truncated, damaged"):
        slide.window(1500, 500, 300, 300)
    slide.close()


def test_two_slides_are_not_pooled(sheet, thick, tmp_path, count):
    for name in "ab":
        composed.write_slide(tmp_path / f"{name}.svs", sheet, thick.image, 2)
    assert "count it alone" in count(tmp_path)[2]
