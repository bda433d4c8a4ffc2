"""The model that this device scans with, and the one before it."""

import hashlib
import threading
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, StringConstraints, ValidationError

from leukoscope.durable import write_durably
from leukoscope.errors import ModelError
from leukoscope.model.classifier import Model, load_model

_ORIGINAL = "original"
_Name = Annotated[str, StringConstraints(pattern=rf"^({_ORIGINAL}|[0-9a-f]{{64}})$")]


class _Choice(BaseModel):
    """A name is a deployed file's SHA-256, or `_ORIGINAL` for the model that the rig file gives."""

    version: Literal[1] = 1
    current: _Name = _ORIGINAL
    previous: _Name | None = None


class InstalledModels:
    """A swap is one rename, so a power cut leaves the old model or the new.

    A scan keeps the model that it began with, so a swap takes effect between scans.
    """

    def __init__(self, state_dir: Path, original: Path | None) -> None:
        self._folder = state_dir / "models"
        self._choice_file = self._folder / "choice.json"
        self._original = original
        self._model: Model | None = None
        self._lock = threading.Lock()

    def current(self) -> Model:
        """The model for the next scan. A damaged one raises ModelError: no other stands in for it."""
        if model := self._model:
            return model
        with self._lock:
            self._model = self._model or self._load(self._choice().current)
            return self._model

    def install(self, data: bytes) -> Model:
        """Make a model the current one, once loading has checked and tested it."""
        model = Model.from_bytes(data, "the model sent")
        name = hashlib.sha256(data).hexdigest()
        with self._lock:
            try:
                old = self._choice()
            except ModelError:
                old = _Choice()
            self._folder.mkdir(parents=True, exist_ok=True)
            write_durably(self._file(name), data)
            # Sending the same model again must not cost the way back.
            self._swap(model, old if name == old.current else _Choice(current=name, previous=old.current))
        return model

    def roll_back(self) -> Model:
        """Return to the previous model. It then has no predecessor, so a repeat cannot undo this."""
        with self._lock:
            previous = self._choice().previous
            if previous is None:
                raise ModelError("there is no previous model")
            model = self._load(previous)
            self._swap(model, _Choice(current=previous))
        return model

    def _swap(self, model: Model, choice: _Choice) -> None:
        write_durably(self._choice_file, choice.model_dump_json().encode())
        self._model = model
        for file in self._folder.glob("*.lkm"):
            if file.stem not in (choice.current, choice.previous):
                file.unlink()

    def _choice(self) -> _Choice:
        try:
            return _Choice.model_validate_json(self._choice_file.read_bytes())
        except FileNotFoundError:
            return _Choice()
        except ValidationError:
            raise ModelError(f"{self._choice_file} is damaged; deploy a model again") from None

    def _load(self, name: str) -> Model:
        return load_model(self._original if name == _ORIGINAL else self._file(name))

    def _file(self, name: str) -> Path:
        return self._folder / f"{name}.lkm"
