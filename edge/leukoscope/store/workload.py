"""How much work a device has done, and how much waits for a person."""

from datetime import UTC, datetime

from typing_extensions import TypedDict

from leukoscope.domain.keywords import Natural
from leukoscope.store.outbox import LIS
from leukoscope.store.scans import Store


class Workload(TypedDict):
    """Control films are not counted."""

    scanned_today: Natural
    """Since midnight in the device's time zone."""
    awaiting_review: Natural
    """Slides that hold white cells and do not stand signed."""
    critical_awaiting_review: Natural
    """Those of them with the flag `critical_value`."""
    lis_waiting: Natural
    lis_held: Natural
    """Signed results that need a person, as when the LIS has rejected them."""


def workload(store: Store) -> Workload:
    """As it is now. This reads every result."""
    midnight = datetime.now().astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
    with store.database.reading() as sql:
        today, awaiting, critical = sql.execute(
            """SELECT total(started_utc >= ?), total(awaits),
                      total(awaits AND 'critical_value' IN (SELECT value FROM json_each(result, '$.flags')))
               FROM (SELECT started_utc, coalesce(reviews.document, scans.document) AS result,
                            json_extract(coalesce(reviews.document, scans.document), '$.review') != 'signed'
                            AND json_extract(coalesce(reviews.document, scans.document), '$.total') > 0 AS awaits
                     FROM scans LEFT JOIN reviews ON scan = sequence
                     WHERE status != 'running' AND NOT quality_control)""",
            (midnight.astimezone(UTC).strftime("%Y-%m-%dT%H:%M"),),
        ).fetchone()
    return {
        "scanned_today": int(today),
        "awaiting_review": int(awaiting),
        "critical_awaiting_review": int(critical),
        "lis_waiting": store.outbox(LIS).waiting(),
        "lis_held": store.outbox(LIS).held(),
    }
