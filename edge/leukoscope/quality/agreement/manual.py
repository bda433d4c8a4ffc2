"""Reading a laboratory's manual differentials: a row for each count, a column for each class."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from leukoscope.domain.classes import CLASSES, REACTIVE_LYMPHOCYTE, class_name, is_white_cell
from leukoscope.errors import InputError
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
# As in 10^9/L, x10⁹/l, K/µL, /mm³ and "abs".
_CONCENTRATION = re.compile(
    r"[x×*]?\s*10\s*[\^*e]?[39³⁹](?!\d).*|(?:\b[gk]\s*)?(?:/|\bper\b)\s*(?:[μumn]?l|mcl|c?u?\s*mm[3³]?)\b.*"
    r"|(?<![a-z])abs(?:olute)?(?![a-z])"
)
# 1.000 may be a thousand cells or one.
_THOUSANDS = re.compile(r"[.,][0-9]{3}$")
_NOTHING_SEEN = ("", "-", "–", "—")
_ROUNDING_PERCENT = 2.0


class _Entry(NamedTuple):
    """A row's numbers, before it is known whether they are cells or percentages."""

    place: str
    sample: str
    values: dict[str, float]
    total: int | None
    marked_percent: bool

    @property
    def summed(self) -> float:
        return sum(self.values.values())

    @property
    def may_be_cells(self) -> bool:
        return not self.marked_percent and all(value.is_integer() for value in self.values.values())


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
    classes = _class_columns(path, meanings)
    totals = [
        name
        for name, meaning in meanings.items()
        if meaning == _TOTAL and not (_PERCENT.search(name) or _CONCENTRATION.search(name))
    ]
    entries = [_entry(row, classes, _total(row, totals) or cells) for row in rows]
    _check_unstated_totals([entry for entry in entries if entry.total is None])
    # One row in cells shows that the others are, so a row of 200 that lost a digit is not read as percentages.
    in_cells = any(
        entry.may_be_cells and entry.summed == entry.total and not _is_100_percent(entry.summed)
        for entry in entries
    )
    samples = defaultdict(list)
    for entry in entries:
        samples[entry.sample].append(_counts(entry, in_cells))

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
    without_unit = _CONCENTRATION.sub(" ", _PERCENT.sub(" ", re.sub(r"\(.*\)", " ", heading)))
    name = "_".join(re.findall(r"[^\W_]+", without_unit))
    if name in _COLUMNS:
        return _COLUMNS[name]
    label = class_name(name)
    if (stem := label.removesuffix("s")) in _REACTIVE:
        return REACTIVE_LYMPHOCYTE
    return next((known for known in (label, stem) if known in CLASSES), None)


def _class_columns(path: Path, meanings: dict[str, str | None]) -> dict[str, str]:
    """The white-cell class of each column that holds cells or percentages."""
    every = {name: label for name, label in meanings.items() if label in CLASSES and is_white_cell(label)}
    classes = {name: label for name, label in every.items() if not _CONCENTRATION.search(name)}
    for name, label in every.items():
        if label not in classes.values():
            raise InputError(
                f"{path}: column {name!r} is a concentration, which does not say how many cells were counted; "
                "give the cells or their percentages"
            )
    if len(set(classes.values())) < 2:
        raise InputError(f"{path}: it needs a column for each class, such as neutrophils and lymphocytes")
    if len({bool(_PERCENT.search(name)) for name in classes}) > 1:
        raise InputError(f"{path}: some classes are in percent and others not; --ignore one kind")
    return classes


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


def _entry(row: Row, classes: dict[str, str], total: int | None) -> _Entry:
    if not row.cells[_SAMPLE]:
        raise InputError(f"{row.place}: the sample id is empty")
    values = dict.fromkeys(classes.values(), 0.0)
    for name, label in classes.items():
        text = row.cells[name]
        value = 0 if text in _NOTHING_SEEN else _number(text)
        if value is None or value >= 1000 or (total is None and _THOUSANDS.search(text)):
            raise InputError(f"{row.place}: {name} is {text!r}, not a plain number from 0 to 999")
        values[label] += value
    if not any(values.values()):
        raise InputError(f"{row.place}: no cell was counted")
    marked_percent = any(_PERCENT.search(name) or "%" in row.cells[name] for name in classes)
    return _Entry(row.place, unicodedata.normalize("NFC", row.cells[_SAMPLE]), values, total, marked_percent)


def _check_unstated_totals(entries: list[_Entry]) -> None:
    """With no total to hold a row to, only the same round sum in every row shows that none is mistyped."""
    for entry in entries:
        if not entry.may_be_cells:
            raise InputError(
                f"{entry.place}: percentages need the cells counted; add a column `total`, or give --cells"
            )
        if entry.summed % 100 or entry.summed != entries[0].summed:
            expected = "a multiple of 100" if entry.summed % 100 else f"{entries[0].summed:g} as above"
            raise InputError(
                f"{entry.place}: the white cells add up to {entry.summed:g}, not {expected}; "
                "correct the row or, if that many cells were counted, add a column `total`"
            )


def _is_100_percent(summed: float) -> bool:
    return abs(summed - 100) <= _ROUNDING_PERCENT


def _counts(entry: _Entry, table_in_cells: bool) -> Counts:
    problem = f"{entry.place}: the white cells add up to {entry.summed:g}"
    if entry.total is None or (entry.may_be_cells and entry.summed == entry.total):
        return Counter({label: int(value) for label, value in entry.values.items()})
    # The percentages of 100 cells are whole, so rounding cannot explain another sum.
    if entry.total == 100 or (entry.may_be_cells and table_in_cells):
        if round(entry.summed) != entry.total:
            raise InputError(f"{problem}, not {entry.total}")
    elif not _is_100_percent(entry.summed):
        raise InputError(f"{problem}, which is neither {entry.total} nor 100%")
    return _apportioned(entry.values, entry.total)


def _apportioned(shares: dict[str, float], total: int) -> Counts:
    """Whole cells that add up to the total, by largest remainders."""
    exact = {label: total * share / sum(shares.values()) for label, share in shares.items()}
    counts = Counter({label: int(cells) for label, cells in exact.items()})
    counts.update(sorted(exact, key=lambda label: counts[label] - exact[label])[: total - counts.total()])
    return counts
