"""The thresholds and priors by which a model's probabilities become labels. They are stored with it."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    """All but the priors are probabilities."""

    sure: float
    """A white cell or erythroblast below this is left for a person to identify."""
    sure_of_blast_on_smear: float
    """One blast flags a slide, so among 200 normal cells not one may reach this."""
    smudge: float
    """What smudge, platelet and artefact together must reach for a smudge to leave the white-cell total."""
    drop: float
    """What they must reach for a platelet or artefact to leave the result, where nobody will see it again."""
    blast_suspicion: float
    """A cell with this chance of being a blast is never passed as a normal one."""
    second_look: float
    """Below this, a cell is looked at in three more orientations."""
    second_look_on_smear: float
    """The same on a slide, where moving the stage takes far longer than looking again does."""
    priors: Mapping[str, float]
    """How much likelier each class is in blood than in training, softened to settle close calls and no more."""
    usual_prior: float
    """For a class that `priors` lacks."""
