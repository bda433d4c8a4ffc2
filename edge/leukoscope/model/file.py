"""The model file: a zip archive of one JSON manifest and the ONNX graphs. It holds no code and no pickle."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from leukoscope.errors import ModelError
from leukoscope.model.recipe import Recipe
from leukoscope.vision.legibility import USUAL_LIMITS, Legibility
from leukoscope.vision.stain import Restaining

FORMAT_VERSION = 1
MAX_MODEL_BYTES = 200_000_000
PROJECTION = "projection"
SVM = "svm"
_MANIFEST = "manifest.json"


@dataclass(frozen=True)
class ModelFile:
    """What a model file holds."""

    recipe: Recipe
    classes: tuple[str, ...]
    """In the SVM's order."""
    sharpness: float
    """The calibration: log-odds for each unit of an SVM margin."""
    card: Mapping[str, Any]
    """What it was trained on, and with what result."""
    graphs: Mapping[str, bytes]
    legible: Legibility = USUAL_LIMITS
    """The poorest stain and focus that it may be trusted on."""
    palettes: Mapping[str, list[list[float]]] = field(default_factory=dict)
    """The colours in which it learnt each class."""
    restainings: tuple[Restaining, ...] = ()
    """Maps to those colours, from the stains that it was adapted to."""

    def to_bytes(self) -> bytes:
        """The same contents always give the same bytes."""
        manifest = {
            "format": FORMAT_VERSION,
            "recipe": asdict(self.recipe),
            "classes": self.classes,
            "sharpness": self.sharpness,
            "legible": self.legible._asdict(),
            "card": self.card,
            "palettes": self.palettes,
            "restainings": [restaining._asdict() for restaining in self.restainings],
        }
        entries = {_MANIFEST: json.dumps(manifest, indent=1).encode()}
        entries |= {f"{name}.onnx": graph for name, graph in sorted(self.graphs.items())}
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
                if manifest["format"] != FORMAT_VERSION:
                    raise ModelError(
                        f"{name}: model format {manifest['format']}, but this release reads format "
                        f"{FORMAT_VERSION}; upgrade Leukoscope"
                    )
                return ModelFile(
                    Recipe.from_json(manifest["recipe"]),
                    tuple(str(label) for label in manifest["classes"]),
                    float(manifest["sharpness"]),
                    dict(manifest["card"]),
                    {
                        entry.removesuffix(".onnx"): archive.read(entry)
                        for entry in archive.namelist()
                        if entry.endswith(".onnx")
                    },
                    Legibility(*(float(manifest["legible"][key]) for key in Legibility._fields)),
                    dict(manifest["palettes"]),
                    tuple(Restaining(item["power"], tuple(item["mix"])) for item in manifest["restainings"]),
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
