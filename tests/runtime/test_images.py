import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import PIL.Image
import pytest
import tifffile

from leukoscope.errors import InputError
from leukoscope.images import image_paths, read_colour_image, read_image
from pictures import field_of

FIELD = field_of("neutrophil", "monocyte")
WIDE = FIELD.astype(np.uint16)


def encoded(suffix, image=FIELD):
    return cv2.imencode(suffix, image)[1].tobytes()


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("é ü 1.PNG", FIELD),
        ("a.bmp", FIELD),
        ("a.TIFF", FIELD),
        ("alpha.png", cv2.cvtColor(FIELD, cv2.COLOR_BGR2BGRA)),
        ("16.png", WIDE * 257),
        ("16.tif", WIDE << 8),
        ("12.tif", WIDE << 4),
        ("12.png", np.rint(WIDE * (4095 / 255)).astype(np.uint16)),
        ("10.png", WIDE << 2),
    ],
)
def test_every_lossless_form_gives_the_same_pixels(tmp_path, name, image):
    path = tmp_path / name
    path.write_bytes(encoded(path.suffix, image))
    assert np.array_equal(read_image(path), FIELD)


def test_exif_rotation_is_applied(tmp_path):
    exif = b"Exif\0\0MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x112, 3, 1, 6, 0, 0)
    plain = encoded(".jpg")
    (tmp_path / "plain.jpg").write_bytes(plain)
    (tmp_path / "turned.jpg").write_bytes(
        plain[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + plain[2:]
    )
    assert np.array_equal(
        read_image(tmp_path / "turned.jpg"), np.rot90(read_image(tmp_path / "plain.jpg"), -1)
    )


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tif"])
@pytest.mark.parametrize("kept", [0.05, 0.5, 0.95])
def test_a_truncated_file_is_refused(tmp_path, suffix, kept):
    data = encoded(suffix)
    path = tmp_path / f"cut{suffix}"
    path.write_bytes(data[: int(kept * len(data))])
    with pytest.raises(InputError, match=r"cut.*truncated"):
        read_image(path)


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    data = encoded(".png")
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + data[24:29]
    (tmp_path / "huge.png").write_bytes(
        data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    )
    # OpenCV takes its limit at import, so this needs a process of its own.
    done = subprocess.run(
        [sys.executable, "-m", "leukoscope", "count", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr == f"error: {tmp_path}/huge.png: larger than the limit of 200 megapixels\n"


def test_a_grey_image_names_the_cause(tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(".png", FIELD[..., 1]))
    with pytest.raises(InputError, match="grey"):
        read_colour_image(tmp_path / "a.png")


def test_folders_give_each_image_once_and_no_clutter(tmp_path):
    for name in ("a.JPG", "sub/b.png", ".DS_Store", "Thumbs.db", "._a.JPG", ".thumbnails/c.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert image_paths([tmp_path, tmp_path / "sub/../a.JPG"]) == [tmp_path / "a.JPG", tmp_path / "sub/b.png"]


@pytest.mark.parametrize("compression", [None, "lzw", "zlib"])
def test_a_planar_tiff_of_16_bits_gives_the_same_pixels(tmp_path, compression):
    planes = np.moveaxis(WIDE[..., ::-1] << 4, 2, 0)
    tifffile.imwrite(tmp_path / "a.tif", planes, photometric="rgb", compression=compression, rowsperstrip=50)
    assert np.array_equal(read_image(tmp_path / "a.tif"), FIELD)


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_as_opencv_turns_a_jpeg(tmp_path, suffix, orientation):
    picture, exif = PIL.Image.fromarray(FIELD[:300, :, ::-1]), PIL.Image.Exif()
    exif[0x112] = orientation
    for each in {".jpg", suffix}:
        picture.save(tmp_path / f"a{each}", exif=exif.tobytes(), quality=95 if each == ".jpg" else None)
    assert cv2.absdiff(read_image(tmp_path / f"a{suffix}"), cv2.imread(str(tmp_path / "a.jpg"))).mean() < 3


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("place", [0.3, 0.5, 0.8])
def test_damage_in_the_middle_is_refused(tmp_path, suffix, place):
    data = bytearray(encoded(suffix))
    start = int(place * len(data))
    data[start : start + 4096] = bytes(4096)  # a block of a memory card
    (tmp_path / f"a{suffix}").write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        read_image(tmp_path / f"a{suffix}")


def test_a_reader_of_one_picture_does_not_drop_the_other_pages(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([FIELD] * 2))
    with pytest.raises(InputError, match="has 2 pages"):
        read_image(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_running_out_of_memory_is_not_blamed_on_the_limit(tmp_path, suffix):
    cv2.imwrite(path := str(tmp_path / f"a{suffix}"), np.zeros((5000, 5000, 3), np.uint8))
    program = f"""
import resource
from leukoscope.images import read_image
limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 40_000_000
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
read_image({path!r})
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "not enough free memory" in done.stderr.splitlines()[-1]
