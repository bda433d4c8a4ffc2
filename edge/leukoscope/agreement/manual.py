"""Reading a laboratory's manual differentials: a row for each count, a column for each class."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

from leukoscope.classes import REACTIVE_LYMPHOCYTE, class_name, is_white_cell
from leukoscope.errors import InputError
from leukoscope.review.labels import KEYS
from leukoscope.spreadsheet import Row, read_table

Counts = Counter[str]

MAX_CELLS = 10_000
_SAMPLE, _TOTAL = "sample", "total"
_COLUMN_NAMES = {
    _SAMPLE: "sample sample_id sampleid sample_no sample_number specimen specimen_id accession accession_no",
    _TOTAL: "total cells cells_counted total_cells n",
    "": "id examiner reviewer technologist observer film slide date time wbc age sex comment comments note notes",
}
_COLUMNS = {name: column for column, names in _COLUMN_NAMES.items() for name in names.split()}
_REACTIVE = ("reactive", "atypical", "atypical_lymphocyte", "variant_lymphocyte", "reactive_lymph")
_SUMMARY_ROWS = ("total", "totals", "sum", "mean", "average")
_PERCENT = re.compile(r"%|percent|pct")
# 1.000 may be a thousand cells or one.
_THOUSANDS = re.compile(r"[.,][0-9]{3}$")
_NOTHING_SEEN = ("", "-", "–", "—")
_ROUNDING_PERCENT = 2.0


def read_manual(
    path: Path, cells: int | None, ignored: Collection[str]
) -> tuple[dict[str, list[Counts]], list[str]]:
    """Each sample's counts by white-cell class, and notes on how the table was understood.

    `cells` stands for a missing column of totals, and `ignored` names columns that are not classes.
    """
    rows = read_table(path, (_SAMPLE,), lambda name: _SAMPLE if _meaning(name) == _SAMPLE else name)
    rows = [row for row in rows if row.cells[_SAMPLE].casefold().rstrip(":") not in _SUMMARY_ROWS]
    if not rows:
        raise InputError(f"{path}: there is no row below the header")
    skipped = {name.strip().casefold() for name in ignored}
    meanings = {name: _meaning(name) for name in rows[0].cells if name not in skipped}
    for name, meaning in meanings.items():
        # Passing over a misspelt class would quietly raise every other share.
        if meaning is None and any(_number(row.cells[name]) for row in rows):
            raise InputError(f"{path}: column {name!r} is no class that is known; rename it, or use --ignore")
    classes = {name: label for name, label in meanings.items() if label in KEYS and is_white_cell(label)}
    if len(set(classes.values())) < 2:
        raise InputError(f"{path}: it needs a column for each class, such as neutrophils and lymphocytes")
    if len({bool(_PERCENT.search(name)) for name in classes}) > 1:
        raise InputError(f"{path}: some classes are in percent and others not; --ignore one kind")
    totals = [name for name, meaning in meanings.items() if meaning == _TOTAL and not _PERCENT.search(name)]
    samples = defaultdict(list)
    for row in rows:
        if not row.cells[_SAMPLE]:
            raise InputError(f"{row.place}: the sample id is empty")
        total = _total(row, totals) or cells
        samples[unicodedata.normalize("NFC", row.cells[_SAMPLE])].append(_counts(row, classes, total))

    sizes = [count.total() for counts in samples.values() for count in counts]
    notes = [f"White cells in a manual count: from {min(sizes)} to {max(sizes)}."]
    if not (totals or cells) and 100 in sizes:
        notes.append(
            "Rows that add up to 100 are taken as counts of 100 cells; for percentages give --cells."
        )
    for label, columns in Counter(classes.values()).items():
        if columns > 1:
            added = " + ".join(name for name in classes if classes[name] == label)
            notes.append(f"Added together as {label}: {added}.")
    return dict(samples), notes


def _meaning(heading: str) -> str | None:
    """A class, `_SAMPLE` or `_TOTAL`; empty for what laboratories note besides, and None if unknown."""
    words = re.findall(r"[^\W_]+", _PERCENT.sub(" ", re.sub(r"\(.*\)", " ", heading)))
    name = "_".join(words)
    if name in _COLUMNS:
        return _COLUMNS[name]
    label = class_name(name)
    if (stem := label.removesuffix("s")) in _REACTIVE:
        return REACTIVE_LYMPHOCYTE
    return next((known for known in (label, stem) if known in KEYS), None)


def _number(text: str) -> float | None:
    digits = unicodedata.normalize("NFKC", text).removesuffix("%").strip()
    return (
        float(digits.replace(",", "."))
        if re.fullmatch(r"[0-9]*[.,]?[0-9]+([Ee][+-]?[0-9]+)?", digits)
        else None
    )


def _total(row: Row, columns: list[str]) -> int | None:
    totals = set()
    for name in filter(row.cells.get, columns):
        text = row.cells[name]
        total = _number(text)
        if not (total and total.is_integer() and total <= MAX_CELLS) or _THOUSANDS.search(text):
            raise InputError(f"{row.place}: {name} is {text!r}, not a plain number from 1 to {MAX_CELLS}")
        totals.add(int(total))
    if len(totals) > 1:
        raise InputError(f"{row.place}: {' and '.join(columns)} give different totals; --ignore one")
    return totals.pop() if totals else None


def _counts(row: Row, classes: dict[str, str], total: int | None) -> Counts:
    values = dict.fromkeys(classes.values(), 0.0)
    for name, label in classes.items():
        text = row.cells[name]
        value = 0 if text in _NOTHING_SEEN else _number(text)
        if value is None or value >= 1000 or (total is None and _THOUSANDS.search(text)):
            raise InputError(f"{row.place}: {name} is {text!r}, not a plain number from 0 to 999")
        values[label] += value
    summed = sum(values.values())
    in_percent = any(_PERCENT.search(name) or "%" in row.cells[name] for name in classes)
    in_cells = not in_percent and all(value.is_integer() for value in values.values())
    if not summed:
        raise InputError(f"{row.place}: no cell was counted")
    if in_cells and total in (None, summed):
        return Counter({label: int(value) for label, value in values.items()})
    if total is None:
        raise InputError(
            f"{row.place}: percentages need the cells counted; add a column `total`, or give --cells"
        )
    if abs(summed - 100) > _ROUNDING_PERCENT:
        raise InputError(
            f"{row.place}: the white cells add up to {summed:g}, which is neither {total} nor 100%"
        )
    return _apportioned(values, total)


def _apportioned(shares: dict[str, float], total: int) -> Counts:
    """Whole cells that add up to the total, by largest remainders."""
    exact = {label: total * share / sum(shares.values()) for label, share in shares.items()}
    counts = Counter({label: int(cells) for label, cells in exact.items()})
    counts.update(sorted(exact, key=lambda label: counts[label] - exact[label])[: total - counts.total()])
    return counts
