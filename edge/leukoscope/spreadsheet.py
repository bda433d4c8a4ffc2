"""Reading a table as spreadsheets save it."""

import csv
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from leukoscope.errors import InputError

MAX_TABLE_BYTES = 100_000_000
_TITLE_LINES = 20


class Row(NamedTuple):
    """One row's cells by lower-case column name, and the place to name in a message."""

    place: str
    cells: dict[str, str]


def read_table(path: Path, required: Sequence[str], rename: Callable[[str], str] = str) -> list[Row]:
    """The rows below the line that names the required columns. Titles above it and empty rows are passed over."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_TABLE_BYTES // 10**6} MB for a table")
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            for _, cells in zip(range(_TITLE_LINES), reader, strict=False):
                names = [rename(cell.strip().casefold()) for cell in cells]
                if set(required) <= set(names):
                    rows = (_row(f"{path}, line {reader.line_num}", names, cells) for cells in reader)
                    return [row for row in rows if any(row.cells.values())]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as 'CSV UTF-8'") from error
    except csv.Error as error:
        raise InputError(f"{path}: {error}") from error
    raise InputError(f"{path}: no header line names the columns {' and '.join(required)}")


def _row(place: str, names: list[str], cells: list[str]) -> Row:
    if repeated := {name for name in names if name and names.count(name) > 1}:
        raise InputError(f"{place}: two columns are named {min(repeated)}")
    if any(cell.strip() for cell in cells[len(names) :]):
        raise InputError(f"{place}: more cells than the header has columns")
    return Row(place, dict.fromkeys(names, "") | dict(zip(names, map(str.strip, cells), strict=False)))
