"""Finding stored scans."""

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import date
from typing import Annotated, NamedTuple

from pydantic import Field

from leukoscope.domain.result import Result
from leukoscope.store.database import Database

_Sequence = Annotated[int, Field(ge=0, lt=2**63)]
_SCAN_NUMBER = re.compile(r"scan\s*([0-9]{1,18})")


@dataclass(frozen=True)
class Search:
    """Every condition that is given must hold of the result as it now stands. Dates are in the device's zone."""

    sample: str = ""
    """Any part of the sample id, whatever its case and accents; or a scan's number, as in `Scan 3`."""
    since: date | None = None
    until: date | None = None
    flag: str = ""
    review: str = ""
    """A result's `review`; `changed` for one that was signed and has been changed since; or `referred`."""
    status: str = ""
    """`complete`, or `incomplete`, which takes in the failed."""
    before: _Sequence | None = None
    after: _Sequence | None = None
    """For paging: the scans nearest to these sequence numbers are found."""


class Listed(NamedTuple):
    """A finished scan without its cells."""

    result: Result
    last_revision: int
    """0 if it was never signed."""


def find_scans(database: Database, search: Search, limit: int) -> list[Result]:
    """The results of `list_scans`."""
    return [listed.result for listed in list_scans(database, search, limit)]


def list_scans(database: Database, search: Search, limit: int) -> list[Listed]:
    """Finished scans, the last made first."""
    sample = _folded(search.sample.strip())
    number = _SCAN_NUMBER.fullmatch(sample)
    values = {
        **asdict(search),
        "sample": sample,
        "number": number and int(number[1]),
        "since": search.since and search.since.isoformat(),
        "until": search.until and search.until.isoformat(),
        "limit": limit,
    }
    with database.reading() as sql:
        # SQLite's own folding knows only ASCII.
        sql.create_function("folded", 1, lambda text: text and _folded(text), deterministic=True)
        rows = sql.execute(
            f"""SELECT coalesce(reviews.document, scans.document) AS result, sequence,
                       (SELECT coalesce(max(revision), 0) FROM revisions WHERE revisions.scan = sequence) AS signed
                FROM scans LEFT JOIN reviews ON scan = sequence
                WHERE status != 'running'
                  AND (:before IS NULL OR sequence < :before)
                  AND (:after IS NULL OR sequence > :after)
                  AND (:since IS NULL OR date(updated_utc, 'localtime') >= :since)
                  AND (:until IS NULL OR date(updated_utc, 'localtime') <= :until)
                  AND (:status = '' OR (status = 'complete') = (:status = 'complete'))
                  AND (:sample = '' OR sequence = :number
                       OR instr(folded(json_extract(result, '$.sample_id')), :sample))
                  AND (:review IN ('', json_extract(result, '$.review'))
                       OR (:review = 'changed' AND signed AND json_extract(result, '$.review') != 'signed')
                       OR (:review = 'referred' AND json_extract(result, '$.referral') IS NOT NULL))
                  AND (:flag = '' OR :flag IN (SELECT value FROM json_each(result, '$.flags')))
                ORDER BY sequence {"DESC" if search.after is None else "ASC"} LIMIT :limit""",
            values,
        ).fetchall()
    rows.sort(key=lambda row: -row["sequence"])
    return [Listed(json.loads(row["result"]), row["signed"]) for row in rows]


def next_to_review(database: Database, apart_from: str) -> str | None:
    """The id of the slide that has waited longest: critical ones first; those cut short, or referred, last."""
    with database.reading() as sql:
        row = sql.execute(
            """SELECT id, coalesce(reviews.document, scans.document) AS result,
                      json_extract(reviews.document, '$.referral') IS NOT NULL AS referred
               FROM scans LEFT JOIN reviews ON scan = sequence
               WHERE status != 'running' AND id != ?
                 AND (json_extract(result, '$.review') != 'signed' OR referred) AND json_extract(result, '$.total') > 0
                 AND id NOT IN (SELECT json_extract(value, '$.id') FROM reviews, json_each(details, '$.combined'))
                 AND NOT coalesce(json_extract(result, '$.quality_control'), 0)
               ORDER BY 'critical_value' NOT IN (SELECT value FROM json_each(result, '$.flags')),
                        referred, status != 'complete', sequence
               LIMIT 1""",
            (apart_from,),
        ).fetchone()
    return row["id"] if row else None


def _folded(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def last_issued(database: Database) -> Iterator[Result]:
    """Each scan's last signed revision, or its first result, in order."""
    with database.reading() as sql:
        yield from (json.loads(row[0]) for row in sql.execute("SELECT document FROM latest ORDER BY scan"))


def models_counts(database: Database) -> Iterator[Result]:
    """Each scan as the model counted it, under its corrected sample id, in order."""
    with database.reading() as sql:
        for document, details in sql.execute(
            """SELECT scans.document, details FROM scans LEFT JOIN reviews ON scan = sequence
               WHERE status != 'running' ORDER BY sequence"""
        ):
            result: Result = json.loads(document)
            yield {**result, "sample_id": json.loads(details)["sample_id"]} if details else result
