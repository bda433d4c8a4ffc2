"""What a backup holds. It is a ZIP archive: a header, the files, and last their checksums."""

from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import AwareDatetime, BaseModel

from leukoscope.config.rig import Config
from leukoscope.config.service import PASSWORD_CREDENTIAL
from leukoscope.outputs import OutputKind
from leukoscope.store.scans import FILE_NAME

HEADER = "leukoscope-backup.json"
CHECKSUMS = "SHA256SUMS"
RIG = "rig.toml"
STATE = "state/"
STORE = STATE + FILE_NAME
NAMED = "named/"

BACKUP = OutputKind("a Leukoscope backup", rb"\APK\x03\x04.{26}leukoscope-backup\.json")

# Not origin.json: where a slide was in focus on the day of the backup is no safe place to drive to.
STATE_FILES = ("calibration-*.json", "z-direction.json", "models/choice.json", "models/*.lkm")


class Header(BaseModel):
    """The first member."""

    version: Literal[1] = 1
    release: str
    made_utc: AwareDatetime


class NamedFile(NamedTuple):
    """A file that the rig file relies on."""

    path: Path
    secret: bool


def named_files(config: Config, rig: Path) -> dict[str, NamedFile]:
    """By the key that names each, such as `mqtt.ca_file`."""
    tables = {"camera": config.camera, "mqtt": config.mqtt, "lis": config.lis, "web": config.web}
    paths = {"model": config.model} | {
        f"{name}.{key}": path
        for name, table in tables.items()
        for key, path in table or ()
        if key.endswith("_file")
    }
    if config.mqtt and config.mqtt.username and not config.mqtt.password_file:
        # Where the installed unit takes its credential from.
        paths["mqtt.password_file"] = rig.absolute().with_name(PASSWORD_CREDENTIAL)
    return {
        key: NamedFile(path, key.endswith(("password_file", "key_file")))
        for key, path in paths.items()
        if path
    }
