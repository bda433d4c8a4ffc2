"""What a reviewer can say of red cells, platelets and parasites, in the names and grades of ICSH 2015."""

from typing import Literal, NamedTuple

Grade = Literal["1+", "2+", "3+", "present"]
GRADE_WORDS = {"1+": "few (1+)", "2+": "moderate (2+)", "3+": "many (3+)", "present": "present"}
PLATELET_CLUMPS = "platelet_clumps"

_GRADED: tuple[Grade, ...] = ("2+", "3+")
_PRESENT: tuple[Grade, ...] = ("present",)


class Finding(NamedTuple):
    """One entry of the list, and the grades that it may be given."""

    name: str
    title: str
    group: str
    grades: tuple[Grade, ...]


def _listed(group: str, grades: tuple[Grade, ...], titles: str) -> list[Finding]:
    return [
        Finding("_".join(title.lower().replace("-", " ").split()), title, group, grades)
        for title in titles.split(", ")
    ]


_TABLE = (
    *_listed(
        "red cells", _GRADED, "Anisocytosis, Macrocytes, Oval macrocytes, Microcytes, Hypochromic cells"
    ),
    *_listed("red cells", _GRADED, "Polychromasia, Acanthocytes, Bite cells, Blister cells, Echinocytes"),
    *_listed("red cells", _GRADED, "Elliptocytes, Irregularly contracted cells, Ovalocytes"),
    # Even a few schistocytes matter, so they alone have the lowest grade.
    *_listed("red cells", ("1+", *_GRADED), "Schistocytes"),
    *_listed("red cells", _GRADED, "Sickle cells, Spherocytes, Stomatocytes, Target cells, Teardrop cells"),
    *_listed("red cells", _GRADED, "Basophilic stippling, Howell-Jolly bodies, Pappenheimer bodies"),
    *_listed("red cells", _PRESENT, "Dimorphism, Rouleaux, Agglutination"),
    *_listed("platelets", _GRADED, "Giant platelets"),
    *_listed("platelets", _PRESENT, "Hypogranular platelets, Platelet clumps"),
    *_listed(
        "parasites", _PRESENT, "Malaria parasites, Babesia, Trypanosomes, Microfilariae, Other parasites"
    ),
)
FINDINGS = {finding.name: finding for finding in _TABLE}
