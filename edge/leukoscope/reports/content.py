"""What every form of report says of a result: its lines, and how far it can be trusted."""

from leukoscope.config.report import ReportSection
from leukoscope.results.document import Document
from leukoscope.results.report_content import Line, content_of
from leukoscope.results.text import title


def lines_of(document: Document, settings: ReportSection) -> list[Line]:
    """The report's lines."""
    return content_of(document, settings).lines


def is_signed(document: Document) -> bool:
    """Whether a reviewer has signed exactly this."""
    return bool(document["review"] == "signed")


def cautions(document: Document) -> list[str]:
    """What a reader must know before any figure, the review apart."""
    said = {
        f"Superseded by revision {document.get('superseded_by')}.": document.get("superseded_by"),
        "Simulated: made on the virtual microscope.": document.get("simulated"),
        f"{title(document['status'])}: {document['reason']}.": document["status"] != "complete",
        "The clock was not synchronised, so times may be wrong.": document.get("clock_synchronised") is False,
    }
    return [sentence for sentence, applies in said.items() if applies]
