"""Counting whatever files a laboratory has of one smear."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from leukoscope.config.scan import ScanSettings
from leukoscope.domain.result import Ending
from leukoscope.errors import InputError
from leukoscope.images import is_tiff, read_picture
from leukoscope.images.decoding import decoding
from leukoscope.run import Count, Source
from leukoscope.sources.pictures import SavedPicture, Shown, count_pictures, unshown
from leukoscope.sources.video import VIDEO_SUFFIXES, video_pictures


def saved_files(
    files: Mapping[Path, str],
    scratch: Path,
    um_per_px: float | None = None,
    target: int | None = None,
    shown: Shown = unshown,
) -> Source:
    """Pictures, pages and videos, or else one whole slide, each under the name given for it.

    Only a slide stops at `target`. Frames of video lie in the folder `scratch`, for listeners to read afterwards.
    """

    def source(count: Count) -> Ending:
        pictures: list[SavedPicture] = []
        for path, name in files.items():
            if Path(name).suffix.lower() in VIDEO_SUFFIXES and not path.is_dir():
                pictures += video_pictures(count, path, name, um_per_px, scratch, shown)
                continue
            try:
                pages = _tiff_pages(path, name)
            except InputError as error:
                count.add_error(error)
                continue
            if pages is not None:
                pictures += _pictures(path, name, pages)
            elif len(files) == 1:
                from leukoscope.sources.slide import count_slide

                return count_slide(count, path, name, um_per_px, target or ScanSettings().target_cells, shown)
            else:
                raise InputError(f"{name}: a whole slide is a sample in itself; count it alone")
        return count_pictures(count, pictures, um_per_px, shown)

    return source


def _tiff_pages(path: Path, name: str) -> list[int] | None:
    """Empty for any other kind of file, and None for a whole slide."""
    if not path.is_file():
        return []
    with decoding(name), path.open("rb") as file:
        if not is_tiff(file.read(4)):
            return []
    from leukoscope.images.tiff import picture_pages

    return picture_pages(path, name)


def _pictures(path: Path, name: str, pages: list[int]) -> Iterator[SavedPicture]:
    if not pages:
        yield SavedPicture(name, partial(read_picture, path, name))
        return
    from leukoscope.images.tiff import read_page

    for page in pages:
        own_name = f"{name} page {page + 1}" if len(pages) > 1 else name
        yield SavedPicture(own_name, partial(read_page, path, page, own_name))
