"""Reading and writing image files."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from leukoscope import MAX_IMAGE_PIXELS
from leukoscope.errors import InputError
from leukoscope.vision.image import Image

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff")
MAX_FILE_BYTES = 6 * MAX_IMAGE_PIXELS


def read_image(path: Path | str) -> Image:
    """An image file as 8-bit BGR, turned as its EXIF data says."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: the folder holds no JPEG, PNG, BMP or TIFF image")
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES / 1e9:.1f} GB")
        return decode_image(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def decode_image(data: bytes, name: str) -> Image:
    """The same for a file's bytes; `name` is for messages."""
    if not data:
        raise InputError(f"{name}: the file is empty")
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error as error:
        raise InputError(
            f"{name}: larger than the limit of {MAX_IMAGE_PIXELS // 10**6} megapixels"
        ) from error
    if image is None:
        raise InputError(f"{name}: truncated, damaged or not a JPEG, PNG, BMP or TIFF image")
    if image.dtype == np.uint16:
        # Cameras put 10, 12 or 14 bits in a 16-bit file, and the bright background shows which.
        bits = max(8, 2 * ((int(image.max()).bit_length() + 1) // 2))
        return np.asarray(np.right_shift(image, bits - 8), np.uint8)
    if image.dtype != np.uint8:
        raise InputError(f"{name}: pixels are {image.dtype}; save it with 8 or 16 bits a channel")
    return image


def require_colour(image: Image, name: str) -> None:
    """Refuse a grey picture: nuclei are found and typed by their stain. A blank one may pass, and holds no cell."""
    step = 7 + max(image.shape[:2]) // 200
    sample = image[::step, ::step]
    if (sample == sample[..., :1]).all() and sample.min() != sample.max():
        raise InputError(
            f"{name}: the image is grey, and cells are told apart by their stain; use a colour image"
        )


def read_colour_image(path: Path) -> Image:
    """An image file that is fit for analysis."""
    image = read_image(path)
    require_colour(image, str(path))
    return image


def write_image(path: Path, image: Image) -> None:
    """Save in the format that the suffix names."""
    path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())


def images_in(folder: Path) -> list[Path]:
    """The images at any depth below a folder, in order of name, hidden files and folders left out."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def image_paths(paths: Iterable[Path]) -> list[Path]:
    """Files as given and the images in folders, each once: a field named twice is not counted twice."""
    found: dict[Path, Path] = {}
    for path in paths:
        # A folder with no image stays in the list, so that reading it gives the error and the rest go on.
        for file in (path.is_dir() and images_in(path)) or [path]:
            found.setdefault(file.resolve(), file)
    return list(found.values())
