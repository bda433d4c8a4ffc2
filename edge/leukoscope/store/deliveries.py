"""What became of each message to the LIS."""

from typing import Literal, NamedTuple

from leukoscope.domain.result import utc_now
from leukoscope.store.database import Transaction

Kind = Literal["result", "withdrawal"]
Outcome = Literal["arrived", "rejected", "unknown", "dismissed"]
"""A message that waited when a backup was made may have left afterwards, so its fate is `unknown`."""


class Delivery(NamedTuple):
    """One message's fate. `revision` is the one whose signing called for the message."""

    revision: int
    kind: Kind
    sample_id: str
    outcome: Outcome
    detail: str = ""
    at_utc: str = ""


def add_delivery(sql: Transaction, sequence: int, delivery: Delivery) -> None:
    """Note it, with the time now."""
    sql.execute(
        "INSERT INTO deliveries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
        (sequence, *delivery._replace(at_utc=utc_now())),
    )


def deliveries_of(sql: Transaction, sequence: int) -> list[Delivery]:
    """A scan's, oldest first."""
    query = f"SELECT {', '.join(Delivery._fields)} FROM deliveries WHERE scan = ? ORDER BY number"
    return [Delivery._make(row) for row in sql.execute(query, (sequence,))]


def overtaker(sql: Transaction, sequence: int, revision: int) -> int | None:
    """A scan that was signed after this revision, and has arrived under a sample id that it concerns."""
    # Each sample's messages are first tried in the order of signing.
    row = sql.execute(
        """WITH tried AS (SELECT scan, revision, sample_id, min(number) AS place,
                                 max(outcome = 'arrived') AS arrived, kind
                          FROM deliveries GROUP BY scan, revision, sample_id)
           SELECT other.scan FROM tried AS own JOIN tried AS other USING (sample_id)
           WHERE own.scan = ? AND own.revision = ? AND NOT own.arrived
             AND other.scan != own.scan AND other.kind = 'result' AND other.arrived AND other.place > own.place""",
        (sequence, revision),
    ).fetchone()
    return int(row[0]) if row else None
