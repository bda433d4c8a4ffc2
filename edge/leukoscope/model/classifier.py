"""A loaded model."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from leukoscope.domain.result import ModelIdentity
from leukoscope.errors import ModelError
from leukoscope.model.decision import Call, couple, decide, without_chromatin
from leukoscope.model.features import describer
from leukoscope.model.file import FORMER_SVM, PROJECTION, SVM, ModelFile, refuse_oversized
from leukoscope.model.graph import Graph
from leukoscope.vision.image import Floats, Image
from leukoscope.vision.legibility import legibility
from leukoscope.vision.patch import CROP_PX, centre_crop
from leukoscope.vision.stain import in_known_colours

SHIPPED_MODEL = Path(__file__).with_name("default.lkm")


class Model:
    """Types cells. Threads may share it."""

    def __init__(self, file: ModelFile, model_id: str) -> None:
        self.file = file
        self.classes = file.classes
        self.identity: ModelIdentity = {"id": model_id, "recipe": file.recipe.name}
        self._describe = describer(file.recipe.blocks, file.graphs)
        self._palettes = np.array([*file.palettes.values()])
        self._project = Graph(file.graphs[PROJECTION], "variable")
        self._svm = Graph(file.graphs[SVM], "probabilities")
        self._former_svm = Graph(file.graphs[FORMER_SVM], "probabilities") if file.second_opinion else None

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
        probabilities = self.probabilities_of(self.features([crop]))
        decide(probabilities, self.classes, self.file.thresholds, readable=True, from_smear=True)
        if not (min(self.file.log_odds_per_margin) > 0 and np.isfinite(probabilities).all()):
            raise ModelError("its probabilities are not numbers")

    def features(self, crops: Sequence[Image]) -> Floats:
        """What the SVM sees of each crop."""
        if self.file.restainings:
            crops = [in_known_colours(crop, self.file.restainings, self._palettes) for crop in crops]
        return self._project(np.stack([self._describe(crop) for crop in crops]))

    def probabilities(self, patch: Image, second_look_below: float = 0) -> Floats:
        """The calibrated probability of each of `classes`, taking all as equally common."""
        crop = centre_crop(patch)
        features = self.features([crop])
        probabilities = self.probabilities_of(features)
        # Augmentation taught such a model that turning a cell changes nothing, so three more views cancel chance.
        if self.file.recipe.copies and probabilities.max() < second_look_below:
            views = [
                np.ascontiguousarray(view) for view in (crop[::-1, ::-1], np.rot90(crop), crop.swapaxes(0, 1))
            ]
            return self.probabilities_of(np.vstack([features, self.features(views)]))
        return probabilities

    def probabilities_of(self, views: Floats) -> Floats:
        """The same, from the features of one or more views of one cell."""
        probabilities = _coupled(self._svm, views, len(self.classes), self.file.log_odds_per_margin)
        if (former := self.file.second_opinion) and self._former_svm:
            before = _coupled(self._former_svm, views, len(former.classes), former.log_odds_per_margin)
            for label in former.about:
                index = self.classes.index(label)
                probabilities[index] = max(probabilities[index], before[former.classes.index(label)])
            probabilities /= probabilities.sum()
        return probabilities

    def classify(self, patches: Sequence[Image], *, from_smear: bool = False) -> list[Call]:
        """Name each patch's cell, each on its own. See `decide` for `from_smear`."""
        return [self._call(patch, from_smear) for patch in patches]

    def _call(self, patch: Image, from_smear: bool) -> Call:
        thresholds = self.file.thresholds
        probabilities = self.probabilities(
            patch, thresholds.second_look_on_smear if from_smear else thresholds.second_look
        )
        seen, limits = legibility(centre_crop(patch)), self.file.legible
        if seen.violet < limits.violet:
            probabilities = without_chromatin(probabilities, self.classes)
        return decide(
            probabilities, self.classes, thresholds, readable=seen.within(limits), from_smear=from_smear
        )


def _coupled(svm: Graph, views: Floats, classes: int, log_odds_per_margin: Sequence[float]) -> Floats:
    return couple(svm_margins(svm, views, classes).mean(axis=0), classes, log_odds_per_margin)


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
