"""Reading and writing image files.

Each kind of file has one decoder, chosen because it reports damage where others fill in what is missing.
"""

import io
import warnings
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import simplejpeg

from leukoscope import MAX_IMAGE_PIXELS
from leukoscope.errors import InputError
from leukoscope.images.decoding import (
    KINDS,
    PHONE_EXTRA,
    Decoded,
    decoding,
    eight_bit,
    microscopic,
    require_within_limit,
    upright,
)
from leukoscope.vision.image import Image

_READ = ".jpg .jpeg .jpe .jfif .png .bmp .webp .heic .heif .hif .tif .tiff .btf .svs .ndpi"
_UNREAD = ".gif .avif .jxl .jp2 .ppm .tga .psd .dng .cr2 .cr3 .nef .arw .czi .lif .nd2 .vsi .mrxs .scn .dcm .wmv .mpg"
IMAGE_SUFFIXES = tuple(f"{_READ} {_UNREAD}".split())
"""Kinds that cannot be read are listed too, so that each gets its error and none is passed over in silence."""
MAX_FILE_BYTES = 6 * MAX_IMAGE_PIXELS

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIC_BRANDS = (b"heic", b"heix", b"mif1")
_EXIF_ORIENTATION = 0x112
_UM_PER_INCH = 25_400

# Our own limit is higher than Pillow's, and is checked from the header too.
PIL.Image.MAX_IMAGE_PIXELS = None
warnings.filterwarnings("ignore", module=r"PIL\.")


def read_image(path: Path | str) -> Image:
    """An image file as 8-bit BGR, turned as its EXIF data says."""
    return read_picture(Path(path), str(path)).image


def read_picture(path: Path, name: str) -> Decoded:
    """The same with its scale; `name` is for messages."""
    if path.is_dir():
        raise InputError(f"{name}: the folder holds no {KINDS}")
    with decoding(name):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{name}: larger than the limit of {MAX_FILE_BYTES / 1e9:.1f} GB")
        return _decode(path.read_bytes(), name)


def decode_image(data: bytes, name: str) -> Image:
    """The same for a file's bytes."""
    with decoding(name):
        return _decode(data, name).image


def is_tiff(start: bytes) -> bool:
    """Whether a file that starts so is a TIFF, whatever its name."""
    return start.startswith(_TIFF_STARTS)


def _decode(data: bytes, name: str) -> Decoded:
    if not data:
        raise InputError(f"{name}: the file is empty")
    if is_tiff(data):
        from leukoscope.images.tiff import only_picture

        return only_picture(data, name)
    if data[4:8] == b"ftyp" and data[8:12] in _HEIC_BRANDS:
        return _decode_heic(data, name)
    header = PIL.Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "BMP", "WEBP"))
    require_within_limit(*header.size, name)
    if header.format in ("JPEG", "MPO"):
        pixels = simplejpeg.decode_jpeg(data, "BGR", strict=True)
        image = upright(pixels, header.getexif().get(_EXIF_ORIENTATION, 1))
    elif getattr(header, "is_animated", False):
        raise InputError(f"{name}: is an animation; save its frames as separate images, or as a video")
    elif (
        decoded := cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    ) is None:
        raise ValueError("OpenCV found damage")
    else:
        image = eight_bit(decoded, name)
    dots_per_inch = float(header.info.get("dpi", (0,))[0])
    return Decoded(image, microscopic(_UM_PER_INCH / dots_per_inch) if dots_per_inch else None)


def _decode_heic(data: bytes, name: str) -> Decoded:
    try:
        import pillow_heif
    except ImportError as error:
        raise InputError(f"{name}: HEIC {PHONE_EXTRA}") from error
    file = pillow_heif.open_heif(data, bgr_mode=True)
    if len(file) > 1:
        raise InputError(f"{name}: holds {len(file)} pictures; save them as separate images")
    require_within_limit(file.size[0], file.size[1], name)
    return Decoded(np.array(np.asarray(file)[..., :3]))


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
