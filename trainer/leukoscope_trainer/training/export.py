"""Exporting scikit-learn's estimators to ONNX. Each export fails unless onnxruntime gives the same answers."""

import warnings

import numpy as np
import onnx
from skl2onnx import to_onnx
from sklearn.base import BaseEstimator
from sklearn.cluster import MiniBatchKMeans
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from leukoscope.errors import ModelError
from leukoscope.model.classifier import svm_margins
from leukoscope.model.graph import Graph
from leukoscope.vision.image import Floats

_OPSETS = {"": 17, "ai.onnx.ml": 3}
_TOLERANCE = 2e-3
_CHECKED_ROWS = 500


def export_vocabulary(vocabulary: MiniBatchKMeans, descriptors: Floats) -> bytes:
    """A graph from descriptors to words."""
    rows = _spread(descriptors)
    graph = _convert(vocabulary, rows)
    distances = vocabulary.transform(rows)
    # Two words can tie, so compare how near the chosen word is, not which it is.
    chosen = distances[np.arange(len(rows)), Graph(graph, "label")(rows)]
    _require_agreement("vocabulary", chosen, distances.min(axis=1))
    return graph


def export_projection(projection: Pipeline, vectors: Floats) -> bytes:
    """A graph from the blocks' joined vector to the SVM's features."""
    rows = _spread(vectors)
    graph = _convert(projection, rows)
    _require_agreement("projection", Graph(graph, "variable")(rows), projection.transform(rows))
    return graph


def export_svm(svm: SVC, features: Floats) -> bytes:
    """A graph from features to one-against-one margins."""
    rows = _spread(features)
    graph = _convert(svm, rows, {"zipmap": False})
    _require_agreement(
        "SVM", svm_margins(Graph(graph, "probabilities"), rows, len(svm.classes_)), margins(svm, rows)
    )
    return graph


def margins(svm: SVC, features: Floats) -> Floats:
    """Margins in the runtime's convention. With two classes, scikit-learn turns the sign."""
    values: Floats = svm.decision_function(features)
    return -values[:, None] if values.ndim == 1 else values


def support_vectors(svm_onnx: bytes) -> tuple[Floats, Floats]:
    """The training cells that an exported SVM rests on, and the index of each one's class."""
    node = next(
        node for node in onnx.load_from_string(svm_onnx).graph.node if node.op_type == "SVMClassifier"
    )
    values = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    counts = values["vectors_per_class"]
    vectors = np.array(values["support_vectors"], np.float32).reshape(sum(counts), -1)
    return vectors, np.repeat(np.arange(len(counts)), counts)


def _spread(rows: Floats) -> Floats:
    return np.ascontiguousarray(rows[:: max(1, len(rows) // _CHECKED_ROWS)], np.float32)


def _convert(estimator: BaseEstimator, rows: Floats, options: dict[str, bool] | None = None) -> bytes:
    # Left unnamed, the graph would get a random name, and one seed would not give one file.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # skl2onnx reads SVC.probA_
        model = to_onnx(estimator, rows[:1], name="leukoscope", target_opset=_OPSETS, options=options)
    model.opset_import.sort(key=lambda opset: opset.domain)
    return bytes(model.SerializeToString())


def _require_agreement(part: str, exported: Floats, original: Floats) -> None:
    allowed = _TOLERANCE * max(1.0, float(np.abs(original).max()))
    if exported.shape != original.shape or not np.abs(exported - original).max() <= allowed:
        raise ModelError(f"onnxruntime and scikit-learn disagree on the {part}; no model was written")
