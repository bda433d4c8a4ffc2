"""The ids of the commands that were obeyed, so that none is obeyed twice."""

from leukoscope.store.database import Database

_REMEMBERED_IDS = 100_000


def was_seen(database: Database, command_id: str) -> bool:
    """Whether a command has borne this id."""
    with database.reading() as sql:
        return sql.execute("SELECT 1 FROM commands WHERE id = ?", (command_id,)).fetchone() is not None


def remember(database: Database, command_id: str) -> None:
    """Note an id, and forget the oldest."""
    with database.writing() as sql:
        number = sql.execute("INSERT INTO commands (id) VALUES (?)", (command_id,)).lastrowid
        sql.execute("DELETE FROM commands WHERE number <= ? - ?", (number, _REMEMBERED_IDS))
