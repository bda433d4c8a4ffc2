"""Finding stored scans."""

import json
import unicodedata
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import date
from typing import Annotated

from pydantic import Field

from leukoscope.domain.result import Result
from leukoscope.store.database import Database


@dataclass(frozen=True)
class Search:
    """Every condition that is given must hold of the result as it now stands. Dates are in UTC."""

    sample: str = ""
    """Any part of the sample id, in either case."""
    since: date | None = None
    until: date | None = None
    flag: str = ""
    review: str = ""
    before: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    """A sequence number, for paging."""


def find_scans(database: Database, search: Search, limit: int) -> list[Result]:
    """Finished scans without their cells, the last made first."""
    values = {
        **asdict(search),
        "sample": unicodedata.normalize("NFC", search.sample.strip()).casefold(),
        "since": search.since and search.since.isoformat(),
        "until": search.until and search.until.isoformat(),
        "limit": limit,
    }
    with database.reading() as sql:
        # SQLite's own folding knows only ASCII.
        sql.create_function("casefold", 1, lambda text: text and text.casefold(), deterministic=True)
        rows = sql.execute(
            """SELECT coalesce(reviews.document, scans.document) AS result
               FROM scans LEFT JOIN reviews ON scan = sequence
               WHERE status != 'running'
                 AND (:before IS NULL OR sequence < :before)
                 AND (:since IS NULL OR substr(updated_utc, 1, 10) >= :since)
                 AND (:until IS NULL OR substr(updated_utc, 1, 10) <= :until)
                 AND (:sample = '' OR instr(casefold(json_extract(result, '$.sample_id')), :sample))
                 AND (:review = '' OR json_extract(result, '$.review') = :review)
                 AND (:flag = '' OR :flag IN (SELECT value FROM json_each(result, '$.flags')))
               ORDER BY sequence DESC LIMIT :limit""",
            values,
        )
        return [json.loads(row["result"]) for row in rows]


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
