import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest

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
