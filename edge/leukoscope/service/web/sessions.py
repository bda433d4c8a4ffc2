"""Logging in. Sessions live in memory, so a restart ends them, and no limit depends on the date."""

import secrets
import threading
import time
from collections.abc import Callable

from werkzeug.security import check_password_hash

from leukoscope.errors import LeukoscopeError
from leukoscope.store.accounts import Account, Accounts, account_key

SESSION_S = 8 * 3600
LOCK_S = 300
TRIES_FOR_A_NAME = 5
TRIES_FOR_AN_ADDRESS = 20
NO_ACCOUNT = "no account is left; add one on the device with `leukoscope users add NAME`"


class LoginError(LeukoscopeError):
    """Nobody is logged in, or the name or password is wrong."""


class LockedError(LeukoscopeError):
    """There have been too many wrong passwords."""


class Sessions:
    """Who is behind each cookie."""

    def __init__(self, accounts: Accounts, always: bool, now_s: Callable[[], float] = time.monotonic) -> None:
        self._accounts = accounts
        self._always = always
        self._now_s = now_s
        self._open: dict[str, tuple[Account, float]] = {}
        self._failures: list[tuple[float, str, str]] = []
        # One try at a time: each costs 32 MB, and tries in parallel must not slip past the limit.
        self._trying = threading.Lock()

    def user(self, token: str) -> str | None:
        """The name behind a token, or LoginError. None where the page needs no login."""
        if not (self._always or self._accounts.locks_the_page()):
            return None
        if not (accounts := self._accounts.all().values()):
            raise LoginError(NO_ACCOUNT)
        account, ends_s = self._open.get(token, (None, 0.0))
        # Removing an account, or changing its password, ends its sessions.
        if not account or account not in accounts or self._now_s() > ends_s:
            raise LoginError("log in first")
        return account.name

    def log_in(self, name: str, password: str, address: str) -> str:
        """A new token."""
        key = account_key(name)
        with self._trying:
            now_s = self._now_s()
            self._refuse_if_locked(key, address, now_s)
            accounts = self._accounts.all()
            account = accounts.get(key)
            # An unknown name is tried against another's hash, so that it takes as long as a known one.
            tried = account or next(iter(accounts.values()), None)
            if not (tried and check_password_hash(tried.password_hash, password) and account):
                self._failures.append((now_s, key, address))
                raise LoginError("the name or the password is wrong")
            self._open = {token: session for token, session in self._open.items() if session[1] > now_s}
            token = secrets.token_urlsafe(32)
            self._open[token] = (account, now_s + SESSION_S)
            return token

    def log_out(self, token: str) -> None:
        """End a session."""
        with self._trying:
            self._open.pop(token, None)

    def _refuse_if_locked(self, key: str, address: str, now_s: float) -> None:
        self._failures = [failure for failure in self._failures if now_s - failure[0] < LOCK_S]
        for_name = sum(key == failed_key for _, failed_key, _ in self._failures)
        for_address = sum(address == failed_address for _, _, failed_address in self._failures)
        if for_name >= TRIES_FOR_A_NAME or for_address >= TRIES_FOR_AN_ADDRESS:
            raise LockedError(f"too many wrong passwords; wait {LOCK_S // 60} minutes")
