"""Putting a backup onto a device. Nothing there changes until the whole file has been verified."""

import hashlib
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from leukoscope.config.file import MAX_CONFIG_BYTES, load_config, parse_config
from leukoscope.config.rig import Config
from leukoscope.durable import sync_folder, write_durably
from leukoscope.errors import InputError
from leukoscope.service.backup.contents import (
    CHECKSUMS,
    HEADER,
    NAMED,
    RIG,
    STATE,
    STATE_FILES,
    STORE,
    Header,
    named_files,
)
from leukoscope.store.backup import Resumed, resume, used_numbers
from leukoscope.store.lock import LOCK_NAME, sole_use
from leukoscope.store.scans import FILE_NAME

_STAGING = ".restoring"


class Restored(NamedTuple):
    """What was done."""

    made_utc: datetime
    state_dir: Path
    store: Resumed | None
    notes: list[str]
    """What is left for a person to do or know."""


def restore(backup: Path, rig: Path, *, replace: bool = False) -> Restored:
    """With `replace`, the backup wins wherever the device differs, and what it displaces is kept.

    Without it, a device with state of its own is refused, and a rig file of its own stays in use.
    """
    rig, now = rig.absolute(), datetime.now(UTC)
    with _opened(backup) as archive:
        header, checksums = _verified(archive, backup)
        if now < header.made_utc:
            raise InputError(
                f"this machine's clock is behind the backup's, {header.made_utc:%Y-%m-%d %H:%M} UTC; set it, "
                "since the scans to come are numbered by it"
            )
        saved = parse_config(archive.read(RIG), rig)
        keeps_rig = not replace and _differs(rig, checksums[RIG])
        state_dir = (load_config(rig) if keeps_rig else saved).state_dir
        places, notes = _places(checksums, saved, rig, state_dir, keeps_rig)
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with sole_use(state_dir):
            _hand_over(state_dir / LOCK_NAME, state_dir.stat())
            used = used_numbers(state_dir) if STORE in places else None
            displaced = _displaced(places, checksums, state_dir, used is not None)
            if displaced and not replace:
                raise InputError(
                    f"{displaced[0]} holds something else; nothing was restored. With --replace the backup "
                    "takes its place, and it is kept aside"
                )
            with _staging(state_dir, sum(member.file_size for member in archive.infolist())) as staging:
                for name in places:
                    archive.extract(name, staging)
                store = resume(staging / STATE, used or 0, now) if STORE in places else None
                notes += _set_aside(displaced, state_dir, now)
                _put_in_place(places, staging, state_dir)
    return Restored(header.made_utc, state_dir, store, notes)


@contextmanager
def _opened(backup: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(backup) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError) as error:
        raise InputError(f"{backup} is damaged, cut short or not a Leukoscope backup ({error})") from None


def _verified(archive: zipfile.ZipFile, backup: Path) -> tuple[Header, dict[str, str]]:
    """The header, and each member's SHA-256."""
    sizes = {member.filename: member.file_size for member in archive.infolist() if not member.is_dir()}
    if any(not 0 < sizes.get(name, 0) <= MAX_CONFIG_BYTES for name in (HEADER, CHECKSUMS, RIG)):
        raise InputError(f"{backup} is not a Leukoscope backup")
    if any(member.flag_bits & 1 or member.header_offset < 0 for member in archive.infolist()):
        raise InputError(f"{backup} is damaged, or has been given a password")
    try:
        header = Header.model_validate_json(archive.read(HEADER))
    except ValidationError:
        raise InputError(f"{backup} is of a later format than this release reads, or damaged") from None
    lines = (line.partition("  ") for line in archive.read(CHECKSUMS).decode().splitlines())
    checksums = {name: digest for digest, _, name in lines}
    for name in sorted((checksums.keys() | sizes.keys()) - {CHECKSUMS}):
        if name not in sizes:
            raise InputError(f"{backup} is damaged: it lacks {name!r}")
        with archive.open(name) as member:
            if hashlib.file_digest(member, "sha256").hexdigest() != checksums.get(name):  # type: ignore[call-overload]
                raise InputError(f"{backup} is damaged: {name!r} is not as it was saved")
    return header, checksums


def _places(
    checksums: dict[str, str], saved: Config, rig: Path, state_dir: Path, keeps_rig: bool
) -> tuple[dict[str, Path], list[str]]:
    """Where each member goes: never outside the rig file's folder and the state folder."""
    places, notes = {RIG: rig.with_suffix(".from-backup.toml") if keeps_rig else rig}, []
    if keeps_rig:
        notes.append(f"{rig} differs from the backup's and stays in use. The backup's is {places[RIG]}.")
    for key, (path, _) in named_files(saved, rig).items():
        if (name := NAMED + key) not in checksums:
            notes += [] if _holds_anything(path) else [f"The backup lacks {path}, the rig file's {key}."]
        elif any(path.resolve().is_relative_to(home.resolve()) for home in (rig.parent, state_dir)):
            places[name] = path
        elif not path.exists() or _differs(path, checksums[name]):
            places[name] = rig.with_name(f"{key}.from-backup")
            notes.append(f"Move {places[name]} to {path}, where the rig file's {key} points.")
    for name in sorted(checksums.keys() - {HEADER, RIG}):
        relative = name.removeprefix(STATE)
        known = any(fnmatchcase(name, STATE + pattern) for pattern in (FILE_NAME, *STATE_FILES))
        if known and ".." not in Path(relative).parts:
            places[name] = state_dir / relative
        elif not name.startswith(NAMED):
            raise InputError(f"the backup holds {name!r}, which this release cannot place")
    return places, notes


def _displaced(places: dict[str, Path], checksums: dict[str, str], state_dir: Path, used: bool) -> list[Path]:
    files = [place for name, place in places.items() if name != STORE and _differs(place, checksums[name])]
    # A model deployed since would otherwise stay in use, in place of the one that the backup relied on.
    choice = state_dir / "models/choice.json"
    later = [choice] if choice.exists() and choice not in places.values() else []
    return list(dict.fromkeys([*(_store_files(state_dir) if used else ()), *files, *later]))


def _store_files(state_dir: Path) -> list[Path]:
    return sorted(state_dir.glob(f"{Path(FILE_NAME).stem}.*"), key=lambda path: path.name != FILE_NAME)


def _holds_anything(path: Path) -> bool:
    """The installer leaves an empty password file."""
    return path.exists() and path.stat().st_size > 0


def _differs(path: Path, checksum: str) -> bool:
    if not _holds_anything(path):
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() != checksum


@contextmanager
def _staging(state_dir: Path, size: int) -> Iterator[Path]:
    """On the store's own disk, so that it takes its place by a rename."""
    staging = state_dir / _STAGING
    shutil.rmtree(staging, ignore_errors=True)
    if (free := shutil.disk_usage(state_dir).free) < size:
        raise InputError(f"the backup needs {size / 1e6:,.0f} MB, and {state_dir} has {free / 1e6:,.0f} free")
    staging.mkdir(mode=0o700)
    try:
        yield staging
    finally:
        shutil.rmtree(staging)


def _set_aside(displaced: list[Path], state_dir: Path, now: datetime) -> list[str]:
    if not displaced:
        return []
    aside = Path(tempfile.mkdtemp(prefix=f"replaced-{now:%Y-%m-%d}-", dir=state_dir))
    for number, path in enumerate(displaced):
        kept = aside / (f"{number}-{path.name}" if (aside / path.name).exists() else path.name)
        if path.suffix == ".made" or not path.is_relative_to(state_dir):
            # The first keeps a device that loses power now from starting afresh; the others lend their modes.
            shutil.copy2(path, kept)
        else:
            path.rename(kept)
    sync_folder(aside)
    return [f"What the backup replaced is in {aside}."]


def _put_in_place(places: dict[str, Path], staging: Path, state_dir: Path) -> None:
    """The store goes last, so that a restore which is cut short can be run again."""
    for name, place in places.items():
        if name != STORE:
            like = (place if place.exists() else state_dir).stat()
            write_durably(place, (staging / name).read_bytes(), private=not place.exists())
            _hand_over(place.resolve(), like)
    if (models := state_dir / "models").exists():
        _hand_over(models, state_dir.stat())
    if STORE in places:
        for leftover in state_dir.glob(f"{FILE_NAME}-*"):
            leftover.unlink()
        for file in _store_files(staging / STATE):
            file.chmod(0o600)
            _hand_over(file, state_dir.stat())
            with file.open("rb") as written:
                os.fsync(written.fileno())
            file.replace(state_dir / file.name)
        sync_folder(state_dir)


def _hand_over(path: Path, like: os.stat_result) -> None:
    """Root restores for the service's user, who owns the state folder."""
    if os.geteuid() == 0:
        os.chown(path, like.st_uid, like.st_gid, follow_symlinks=False)
