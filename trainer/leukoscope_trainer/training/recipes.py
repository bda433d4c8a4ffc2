"""The recipes that `fit` knows by name."""

from dataclasses import replace

from leukoscope.model.features import EMBEDDING
from leukoscope.model.recipe import Block, Recipe
from leukoscope.model.thresholds import Thresholds
from leukoscope_trainer.training.paper_recipes import paper_recipes

OFAST = Block(
    "ofast", {"points": 128, "threshold": 10, "levels": 1, "window_px": 12, "blur_px": 0.6}, words=300
)
COLOUR_SHAPE = Block("colour_shape")
_FEWER_WORDS = replace(OFAST, settings={**OFAST.settings, "points": 48}, words=200, weight=0.5)

_RECIPES = (
    Recipe("ofast", (OFAST,), components=64, cost=3.0, gamma=1.5),
    # A soft margin and a wide kernel carry over best to other microscopes.
    Recipe("default", (_FEWER_WORDS, Block(EMBEDDING)), components=48, copies=2, cost=0.3, gamma=0.5),
)
RECIPES = {recipe.name: recipe for recipe in (*_RECIPES, *paper_recipes(OFAST, COLOUR_SHAPE))}

THRESHOLDS = Thresholds(
    sure=0.85,
    sure_of_blast_on_smear=0.88,
    smudge=0.8,
    drop=0.9,
    blast_suspicion=0.08,
    second_look=0.9,
    second_look_on_smear=0.97,
    priors={
        "neutrophil": 1.0,
        "lymphocyte": 0.75,
        "monocyte": 0.4,
        "eosinophil": 0.25,
        "basophil": 0.1,
        "immature_granulocyte": 0.06,
        "blast": 0.1,
        "smudge": 0.1,
        "erythroblast": 0.07,
        "platelet": 0.15,
    },
    usual_prior=0.3,
)
"""What `fit` stores in a model. The priors are about the square roots of the true odds."""
