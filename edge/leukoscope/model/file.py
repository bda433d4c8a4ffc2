"""The model file: a zip archive of one JSON manifest and the ONNX graphs. It holds no code and no pickle."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from leukoscope.errors import ModelError
from leukoscope.model.migrations import MIGRATIONS
from leukoscope.model.recipe import Recipe
from leukoscope.model.thresholds import Thresholds
from leukoscope.vision.image import Floats
from leukoscope.vision.legibility import USUAL_LIMITS, Legibility
from leukoscope.vision.stain import Restaining

FORMAT_VERSION = 2
MAX_MODEL_BYTES = 200_000_000
PROJECTION = "projection"
SVM = "svm"
FORMER_SVM = "former_svm"
_MANIFEST = "manifest.json"
_REFERENCE = "reference.npy"


class SecondOpinion(NamedTuple):
    """An adapted model's SVM from before, which keeps its say on the abnormal cells that the site did not teach."""

    about: tuple[str, ...]
    classes: tuple[str, ...]
    log_odds_per_margin: tuple[float, ...]


@dataclass(frozen=True)
class ModelFile:
    """What a model file holds."""

    recipe: Recipe
    classes: tuple[str, ...]
    """In the SVM's order."""
    log_odds_per_margin: tuple[float, ...]
    """The calibration, for each pair of classes."""
    thresholds: Thresholds
    card: Mapping[str, Any]
    """What it was trained on, and with what result."""
    graphs: Mapping[str, bytes]
    legible: Legibility = USUAL_LIMITS
    """The poorest stain and focus that it may be trusted on."""
    palettes: Mapping[str, list[list[float]]] = field(default_factory=dict)
    """The colours in which it learnt each class."""
    restainings: tuple[Restaining, ...] = ()
    """Maps to those colours, from the stains that it was adapted to."""
    second_opinion: SecondOpinion | None = None
    reference: Floats | None = None
    """Held-out cells, by which `adapt` sees what it costs. Each row is an index into `classes`, then the features."""

    def to_bytes(self) -> bytes:
        """The same contents always give the same bytes."""
        manifest = {
            "format": FORMAT_VERSION,
            "recipe": asdict(self.recipe),
            "classes": self.classes,
            "log_odds_per_margin": self.log_odds_per_margin,
            "thresholds": asdict(self.thresholds),
            "second_opinion": self.second_opinion and self.second_opinion._asdict(),
            "legible": self.legible._asdict(),
            "card": self.card,
            "palettes": self.palettes,
            "restainings": [restaining._asdict() for restaining in self.restainings],
        }
        entries = {_MANIFEST: json.dumps(manifest, indent=1).encode()}
        entries |= {f"{name}.onnx": graph for name, graph in sorted(self.graphs.items())}
        if self.reference is not None:
            np.save(array := io.BytesIO(), self.reference)
            entries[_REFERENCE] = array.getvalue()
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, data in entries.items():
                archive.writestr(zipfile.ZipInfo(name), data)
        return buffer.getvalue()

    @staticmethod
    def from_bytes(data: bytes, name: str) -> "ModelFile":
        """Unpack a file; `name` is for messages."""
        try:
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                refuse_oversized(sum(entry.file_size for entry in archive.infolist()), name)
                manifest = json.loads(archive.read(_MANIFEST))
                while migrate := MIGRATIONS.get(manifest["format"]):
                    manifest = migrate(manifest)
                if manifest["format"] != FORMAT_VERSION:
                    raise ModelError(
                        f"{name}: model format {manifest['format']}, but this release reads up to "
                        f"{FORMAT_VERSION}; upgrade Leukoscope"
                    )
                former = manifest["second_opinion"]
                return ModelFile(
                    Recipe.from_json(manifest["recipe"]),
                    tuple(str(label) for label in manifest["classes"]),
                    tuple(map(float, manifest["log_odds_per_margin"])),
                    Thresholds(**manifest["thresholds"]),
                    dict(manifest["card"]),
                    {
                        entry.removesuffix(".onnx"): archive.read(entry)
                        for entry in archive.namelist()
                        if entry.endswith(".onnx")
                    },
                    Legibility(*(float(manifest["legible"][key]) for key in Legibility._fields)),
                    dict(manifest["palettes"]),
                    tuple(Restaining(item["power"], tuple(item["mix"])) for item in manifest["restainings"]),
                    former
                    and SecondOpinion(
                        tuple(former["about"]), tuple(former["classes"]), tuple(former["log_odds_per_margin"])
                    ),
                    np.load(io.BytesIO(archive.read(_REFERENCE)))
                    if _REFERENCE in archive.namelist()
                    else None,
                )
        except ModelError:
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise ModelError(f"{name}: damaged, or not a Leukoscope model ({error})") from error


def refuse_oversized(size_bytes: int, name: str) -> None:
    """Raise ModelError past the limit."""
    if size_bytes > MAX_MODEL_BYTES:
        raise ModelError(f"{name}: larger than the limit of {MAX_MODEL_BYTES // 10**6} MB for a model")
