"""Making a backup, piece by piece, so that its size does not matter to a Pi's memory."""

import hashlib
import io
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

from leukoscope import __version__
from leukoscope.config.file import load_config
from leukoscope.errors import InputError
from leukoscope.review.export import Pipe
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
from leukoscope.store.backup import copy_store
from leukoscope.store.database import StoreError, was_made
from leukoscope.store.scans import FILE_NAME

_PIECE_BYTES = 1 << 20


class Backup(NamedTuple):
    """A device at one moment."""

    pieces: Iterator[bytes]
    left_out: dict[Path, str]
    """Files that the rig file names, with the reason."""


@contextmanager
def taking_backup(rig: Path, scratch: Path | None = None, *, secrets: bool = True) -> Iterator[Backup]:
    """Everything is opened, checked and copied before the first piece, so that a failure comes first.

    The store is copied into `scratch`, where the backup will lie too; by default, into the state folder.
    """
    config = load_config(rig)
    state_dir, store = config.state_dir, config.state_dir / FILE_NAME
    state = [path for pattern in STATE_FILES for path in sorted(state_dir.glob(pattern))]
    if not (state or was_made(store)):
        raise InputError(f"{state_dir} holds no scans, calibration or models; is this the device's rig file?")
    header = Header(release=__version__, made_utc=datetime.now(UTC))
    members: dict[str, BinaryIO] = {HEADER: io.BytesIO(header.model_dump_json().encode())}
    left_out = {}
    with ExitStack() as files:
        members[RIG] = files.enter_context(rig.open("rb"))
        for key, (path, secret) in named_files(config, rig).items():
            if secret and not secrets:
                left_out[path] = "it is a secret"
            elif path.exists():
                members[NAMED + key] = files.enter_context(path.open("rb"))
            else:
                left_out[path] = "it does not exist"
        for path in state:
            members[STATE + path.relative_to(state_dir).as_posix()] = files.enter_context(path.open("rb"))
        if was_made(store):
            _require_room(store, scratch or state_dir, 2 if scratch else 1, config.store.min_free_mb)
            with tempfile.TemporaryDirectory(prefix=".backup-", dir=scratch or state_dir) as folder:
                copy_store(state_dir, Path(folder, FILE_NAME))
                # Once open, the copy needs no name, and so cannot outlive this process.
                members[STORE] = files.enter_context(Path(folder, FILE_NAME).open("rb"))
        yield Backup(_zipped(members), left_out)


def _require_room(store: Path, folder: Path, copies: int, min_free_mb: int) -> None:
    """A backup must not fill the disk under a scan."""
    size_mb = sum(file.stat().st_size for file in store.parent.glob(f"{store.name}*")) / 1e6
    beside_store = folder.stat().st_dev == store.parent.stat().st_dev
    needed_mb = copies * size_mb + (min_free_mb if beside_store else 0)
    if (free_mb := shutil.disk_usage(folder).free / 1e6) < needed_mb:
        raise StoreError(
            f"a backup needs {needed_mb:,.0f} MB in {folder}, and {free_mb:,.0f} are free; "
            "run `leukoscope backup` with a file on a larger disk"
        )


def _zipped(members: dict[str, BinaryIO]) -> Iterator[bytes]:
    pipe, checksums = Pipe(), []
    with zipfile.ZipFile(pipe, "w") as archive:
        for name, file in members.items():
            digest = hashlib.sha256()
            with archive.open(name, "w", force_zip64=name == STORE) as member:
                while piece := file.read(_PIECE_BYTES):
                    digest.update(piece)
                    member.write(piece)
                    yield pipe.take()
            checksums.append(f"{digest.hexdigest()}  {name}\n")
        archive.writestr(CHECKSUMS, "".join(checksums))
    yield pipe.take()
