"""A loaded model."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from leukoscope.errors import ModelError
from leukoscope.model.decision import Call, couple, decide, without_chromatin
from leukoscope.model.features import describer
from leukoscope.model.file import PROJECTION, SVM, ModelFile, refuse_oversized
from leukoscope.model.graph import Graph
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.legibility import legibility
from leukoscope.vision.patch import CROP_PX, centre_crop
from leukoscope.vision.stain import in_known_colours

SHIPPED_MODEL = Path(__file__).with_name("default.lkm")
_SECOND_LOOK_BELOW = 0.9
# On a slide, moving the stage takes far longer than looking again does.
_SECOND_LOOK_ON_SMEAR_BELOW = 0.95


class Model:
    """Types cells. Threads may share it."""

    def __init__(self, file: ModelFile, model_id: str) -> None:
        self.file = file
        self.classes = file.classes
        self.identity = {"id": model_id, "recipe": file.recipe.name}
        self._describe = describer(file.recipe.blocks, file.graphs)
        self._palettes = np.array([*file.palettes.values()])
        self._project = Graph(file.graphs[PROJECTION], "variable")
        self._svm = Graph(file.graphs[SVM], "probabilities")

    @staticmethod
    def from_bytes(data: bytes, name: str) -> "Model":
        """Load a model file's bytes and try it out; `name` is for messages."""
        file = ModelFile.from_bytes(data, name)
        try:
            model = Model(file, hashlib.sha256(data).hexdigest()[:16])
            model.self_test()
        except ModuleNotFoundError as error:
            raise ModelError(f"{name}: its recipe needs {error.name}; install the [train] extra") from error
        except Exception as error:  # onnxruntime's exceptions have no narrower root
            raise ModelError(f"{name}: damaged, or made by a later release ({error!r})") from error
        return model

    def self_test(self) -> None:
        """Raise ModelError unless a crop goes through every graph and gives a probability for each class."""
        crop = np.random.default_rng(0).integers(0, 256, (CROP_PX, CROP_PX, 3), np.uint8)
        probabilities = self._probabilities(self._margins([crop]))
        if not (self.file.sharpness > 0 and np.isfinite(probabilities).all()):
            raise ModelError("its probabilities are not numbers")

    def features(self, crops: Sequence[Image]) -> Floats:
        """What the SVM sees of each crop."""
        if self.file.restainings:
            crops = [in_known_colours(crop, self.file.restainings, self._palettes) for crop in crops]
        return self._project(np.stack([self._describe(crop) for crop in crops]))

    def probabilities(self, patch: Image, second_look_below: float = _SECOND_LOOK_BELOW) -> Floats:
        """The calibrated probability of each of `classes`, taking all as equally common."""
        crop = centre_crop(patch)
        margins = self._margins([crop])
        probabilities = self._probabilities(margins)
        # Augmentation taught such a model that turning a cell changes nothing, so three more views cancel chance.
        if self.file.recipe.copies and probabilities.max() < second_look_below:
            views = [
                np.ascontiguousarray(view) for view in (crop[::-1, ::-1], np.rot90(crop), crop.swapaxes(0, 1))
            ]
            return self._probabilities(np.vstack([margins, self._margins(views)]))
        return probabilities

    def classify(self, patches: Sequence[Image], *, from_smear: bool = False) -> list[Call]:
        """Name each patch's cell, each on its own. See `decide` for `from_smear`."""
        return [self._call(patch, from_smear) for patch in patches]

    def _call(self, patch: Image, from_smear: bool) -> Call:
        probabilities = self.probabilities(
            patch, _SECOND_LOOK_ON_SMEAR_BELOW if from_smear else _SECOND_LOOK_BELOW
        )
        seen, limits = legibility(centre_crop(patch)), self.file.legible
        if seen.violet < limits.violet:
            probabilities = without_chromatin(probabilities, self.classes)
        return decide(probabilities, self.classes, readable=seen.within(limits), from_smear=from_smear)

    def _margins(self, crops: Sequence[Image]) -> Floats:
        return svm_margins(self._svm, self.features(crops), len(self.classes))

    def _probabilities(self, margins: Floats) -> Floats:
        return couple(margins.mean(axis=0), len(self.classes), self.file.sharpness)


def svm_margins(svm: Graph, features: Floats, classes: int) -> Floats:
    """One margin for each pair of classes. For two classes the graph adds the same margin, negated."""
    margins = svm(features)
    return margins[:, 1:] if classes == 2 else margins


def load_model(path: Path | str | None = None) -> Model:
    """Load a model file, or the shipped model."""
    path = Path(path or SHIPPED_MODEL)
    try:
        refuse_oversized(path.stat().st_size, str(path))
        return Model.from_bytes(path.read_bytes(), str(path))
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from error
