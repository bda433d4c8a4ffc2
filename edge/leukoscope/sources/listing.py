"""Which of the files and folders that a user names make up one sample."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from leukoscope.errors import InputError
from leukoscope.images import IMAGE_SUFFIXES
from leukoscope.sources.video import VIDEO_SUFFIXES

_NAMED_AT_MOST = 3


class Listing(NamedTuple):
    """The files to count, each once, and a note on those that were passed over."""

    files: list[Path]
    notes: list[str]


def sample_files(paths: Iterable[Path]) -> Listing:
    """All that is named is one sample. A folder whose pictures lie in several folders may not be, and is refused."""
    files: dict[Path, Path] = {}
    hidden: list[Path] = []
    for path in paths:
        found = sorted(_pictures_below(path)) if path.is_dir() else []
        shown = [
            file for file in found if not any(part.startswith(".") for part in file.relative_to(path).parts)
        ]
        # A Mac leaves a ._ file beside each one that it copies.
        hidden += sorted(file for file in {*found} - {*shown} if not file.name.startswith("._"))
        if len(folders := sorted({file.parent for file in shown})) > 1:
            raise InputError(
                f"{path}: its pictures lie in {len(folders)} folders, which may be different samples "
                f"({_some(folders)}). Count each by itself or, if they are all of one sample, name each folder"
                + (f" and the loose files: {path}/*" if path in folders else "")
            )
        # A folder with no picture stays in the list, so that reading it gives the error and the rest go on.
        for file in shown or [path]:
            files.setdefault(file.resolve(), file)
    hidden = [file for file in hidden if file.resolve() not in files]
    notes = [f"Passed over {len(hidden)} hidden pictures: {_some(hidden)}."] if hidden else []
    return Listing(list(files.values()), notes)


def _pictures_below(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        yield from (
            Path(parent, name) for name in names if name.lower().endswith(IMAGE_SUFFIXES + VIDEO_SUFFIXES)
        )


def _some(paths: list[Path]) -> str:
    return ", ".join(map(str, paths[:_NAMED_AT_MOST])) + (", …" if len(paths) > _NAMED_AT_MOST else "")
