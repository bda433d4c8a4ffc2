"""The device's own differentials, from its store or from result files."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from leukoscope.domain.request import first_problem
from leukoscope.errors import InputError
from leukoscope.quality.agreement.manual import Counts
from leukoscope.store.database import Database
from leukoscope.store.search import last_issued, models_counts

_MAX_RESULT_BYTES = 50_000_000
_NAMED = 10
_JSON = TypeAdapter(object)


class DeviceCount(BaseModel):
    """As much of a result document as the comparison reads."""

    format: Literal["leukoscope.result/1"] = Field(alias="schema")
    id: str
    sample_id: str | None = None
    status: str
    review: str
    revision: int | None = 0
    counts: dict[str, Annotated[int, Field(ge=0, le=10**6)]]
    simulated: bool = False


def stored_results(database: Database, signed: bool) -> Iterator[DeviceCount]:
    """Each scan's last signed revision, or else the model's own count under its corrected sample id."""
    return map(DeviceCount.model_validate, last_issued(database) if signed else models_counts(database))


def saved_results(paths: Iterable[Path]) -> tuple[list[DeviceCount], list[str]]:
    """Result files, those in folders in order of name, and a note on any other JSON among them."""
    files = [
        file for path in paths for file in (sorted(path.glob("[!.]*.json")) if path.is_dir() else [path])
    ]
    results = {file: _saved_result(file) for file in files}
    others = [file.name for file, result in results.items() if result is None]
    notes = [f"Files passed over, as they are not JSON results: {some_of(others)}."] if others else []
    return [result for result in results.values() if result], notes


def _saved_result(file: Path) -> DeviceCount | None:
    """None for sound JSON of another kind, such as a FHIR report. With no sample id, the file's name is it."""
    if file.stat().st_size > _MAX_RESULT_BYTES:
        raise InputError(f"{file}: larger than the limit of {_MAX_RESULT_BYTES // 10**6} MB")
    try:
        content = _JSON.validate_json(file.read_text(encoding="utf-8-sig"))
        if not (isinstance(content, dict) and str(content.get("schema")).startswith("leukoscope.result/")):
            return None
        result = DeviceCount.model_validate(content)
    except UnicodeDecodeError:
        raise InputError(f"{file}: not UTF-8 text; save it as UTF-8") from None
    except ValidationError as error:
        raise InputError(f"{file}: not a Leukoscope result ({first_problem(error)})") from None
    result.sample_id = result.sample_id or file.stem
    return result


def some_of(names: list[str]) -> str:
    """The first few, for a note."""
    return ", ".join(map(repr, names[:_NAMED])) + "..." * (len(names) > _NAMED)


def counts_by_sample(
    results: Iterable[DeviceCount], samples: Iterable[str], signed: bool
) -> tuple[dict[str, list[Counts]], list[str]]:
    """The usable counts of these samples in the order given, each scan once, and notes on the rest."""
    wanted = set(samples)
    scans: dict[str, tuple[str, DeviceCount]] = {}
    left_out: Counter[str] = Counter()
    for result in results:
        if (sample := unicodedata.normalize("NFC", result.sample_id or "")) not in wanted:
            continue
        if result.status != "complete" or not any(result.counts.values()):
            left_out["incomplete or without cells"] += 1
        elif signed and result.review != "signed":
            left_out["not signed"] += 1
        elif not signed and result.revision != 0:
            left_out["changed or signed by a person (see --signed)"] += 1
        elif result.id not in scans or (result.revision or 0) > (scans[result.id][1].revision or 0):
            scans[result.id] = sample, result
    counts = defaultdict(list)
    for sample, result in scans.values():
        counts[sample].append(Counter(result.counts))
    notes = [f"Device results left out as {reason}: {number}." for reason, number in left_out.items()]
    if simulated := sum(result.simulated for _, result in scans.values()):
        notes.append(f"Device results that come from the virtual microscope: {simulated}.")
    return dict(counts), notes
