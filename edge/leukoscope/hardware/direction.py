"""The operator's word that Z runs the way the rig file says. No sensor can tell, and motors vary."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from leukoscope.config.section import Section
from leukoscope.config.stages import StageSettings
from leukoscope.durable import write_durably

_HOW_TO_REVERSE = {
    "sangaboard": "change stage.invert_z in the rig file",
    "gpio": "change stage.z.invert in the rig file",
    "grbl": "add 4 to the board's $3, or take 4 from it if it is 4 or more",
}


class _Record(Section):
    version: Literal[1] = 1
    stage: dict[str, Any]


class ZDirection:
    """A confirmation holds while the `[stage]` table and the board's own settings stay as they were."""

    def __init__(self, state_dir: Path, settings: StageSettings, board_settings: Mapping[str, float]) -> None:
        self._path = state_dir / "z-direction.json"
        self._stage = {**settings.model_dump(mode="json", exclude_defaults=True), **board_settings}
        self.how_to_reverse = _HOW_TO_REVERSE[settings.driver]
        try:
            self.confirmed = _Record.model_validate_json(self._path.read_bytes()).stage == self._stage
            self.stage_has_changed = not self.confirmed
        except FileNotFoundError:
            self.confirmed, self.stage_has_changed = False, False
        except ValidationError:
            self.confirmed, self.stage_has_changed = False, True

    def confirm(self) -> None:
        """Keep the confirmation for after a restart."""
        write_durably(self._path, _Record(stage=self._stage).model_dump_json().encode())
        self.confirmed, self.stage_has_changed = True, False
