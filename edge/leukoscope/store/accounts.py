"""The people who may use the page."""

import unicodedata
from typing import NamedTuple

from werkzeug.security import generate_password_hash

from leukoscope.errors import InputError
from leukoscope.store.database import Database

MAX_NAME_LETTERS = 64
PASSWORD_LETTERS = range(10, 257)


class Account(NamedTuple):
    """A name, as reports print it, and its salted scrypt hash."""

    name: str
    password_hash: str


def checked_name(typed: str) -> str:
    """A person's name with its spaces tidied, or InputError."""
    name = " ".join(unicodedata.normalize("NFC", typed).split())
    if not (len(name) <= MAX_NAME_LETTERS and name.isprintable() and any(map(str.isalnum, name))):
        raise InputError(f"a name has 1 to {MAX_NAME_LETTERS} visible characters, with a letter among them")
    return name


def account_key(name: str) -> str:
    """Names that differ only in case or spacing are one account."""
    return checked_name(name).casefold()


class Accounts:
    """Kept in the store, so a change takes effect in a running service at once.

    A removed account keeps its row, without a hash, so that the page stays locked when the last one goes.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, name: str, password: str) -> None:
        """Add an account, or give it a new password."""
        if len(password) not in PASSWORD_LETTERS:
            raise InputError(f"a password has {PASSWORD_LETTERS[0]} to {PASSWORD_LETTERS[-1]} characters")
        row = (account_key(name), checked_name(name), generate_password_hash(password))
        with self._database.writing() as sql:
            sql.execute("INSERT OR REPLACE INTO accounts VALUES (?, ?, ?)", row)

    def remove(self, name: str) -> None:
        """End an account. What its owner signed keeps the name."""
        with self._database.writing() as sql:
            ending = "UPDATE accounts SET password_hash = '' WHERE key = ? AND password_hash != ''"
            if not sql.execute(ending, (account_key(name),)).rowcount:
                raise InputError(f"there is no account {name!r}")

    def unlock(self) -> None:
        """Let the page open without a login again, once every account has been removed."""
        with self._database.writing() as sql:
            if sql.execute("SELECT 1 FROM accounts WHERE password_hash != ''").fetchone():
                raise InputError("the page needs a login while there are accounts; remove them first")
            sql.execute("DELETE FROM accounts")

    def locks_the_page(self) -> bool:
        """Whether there is an account, or has been one since the page was last unlocked."""
        with self._database.reading() as sql:
            return sql.execute("SELECT 1 FROM accounts").fetchone() is not None

    def all(self) -> dict[str, Account]:
        """Every account, by its key."""
        with self._database.reading() as sql:
            rows = sql.execute("SELECT * FROM accounts WHERE password_hash != '' ORDER BY key")
            return {row["key"]: Account(row["name"], row["password_hash"]) for row in rows}
