"""The model that this device scans with, and those before it."""

import hashlib
import threading
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, StringConstraints, ValidationError, model_validator

from leukoscope.durable import write_durably
from leukoscope.errors import ModelError
from leukoscope.model.classifier import Model, load_model
from leukoscope.service.deploy.trial import TrialCells, require_fit_to_replace

_ORIGINAL = "original"
_Name = Annotated[str, StringConstraints(pattern=rf"^({_ORIGINAL}|[0-9a-f]{{64}})$")]
_MOST_EARLIER = 4


class _Choice(BaseModel):
    """A name is a deployed file's SHA-256, or `_ORIGINAL` for the model that the rig file gives."""

    version: Literal[1, 2] = 2
    current: _Name = _ORIGINAL
    earlier: list[_Name] = []
    """Deployed models, latest first. The original always lies behind them."""

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, stored: Any) -> Any:
        """Version 1 kept one `previous` model."""
        if not isinstance(stored, dict) or stored.get("version") != 1:
            return stored
        previous = stored.get("previous")
        return {**stored, "version": 2, "earlier": [] if previous in (None, _ORIGINAL) else [previous]}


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

    def install(self, data: bytes, reviewed: TrialCells = ()) -> Model:
        """Make a model the current one, if it loads and is fit to replace that."""
        model = Model.from_bytes(data, "the model sent")
        require_fit_to_replace(model, self._to_match(), reviewed)
        name = hashlib.sha256(data).hexdigest()
        with self._lock:
            try:
                old = self._choice()
            except ModelError:
                old = _Choice()
            self._folder.mkdir(parents=True, exist_ok=True)
            write_durably(self._file(name), data)
            earlier = [each for each in (old.current, *old.earlier) if each not in (name, _ORIGINAL)]
            self._swap(model, _Choice(current=name, earlier=earlier[:_MOST_EARLIER]))
        return model

    def roll_back(self) -> Model:
        """Return to the model before this one, passing over any that is damaged. The last is the original."""
        with self._lock:
            choice = self._choice()
            if choice.current == _ORIGINAL:
                raise ModelError("there is no previous model")
            intact = [name for name in choice.earlier if self._is_intact(name)]
            previous, *earlier = intact or [_ORIGINAL]
            model = self._load(previous)
            self._swap(model, _Choice(current=previous, earlier=earlier))
        return model

    def _to_match(self) -> Model:
        """A device whose model is damaged must still take a new one, so the shipped model then sets the bar."""
        try:
            return self.current()
        except ModelError:
            return load_model()

    def _is_intact(self, name: str) -> bool:
        file = self._file(name)
        return file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == name

    def _swap(self, model: Model, choice: _Choice) -> None:
        write_durably(self._choice_file, choice.model_dump_json().encode())
        self._model = model
        for file in self._folder.glob("*.lkm"):
            if file.stem not in (choice.current, *choice.earlier):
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
