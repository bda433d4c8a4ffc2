"""The recipes that `fit` knows by name."""

from dataclasses import replace

from leukoscope.model.features import EMBEDDING
from leukoscope.model.recipe import Block, Recipe

OFAST = Block(
    "ofast", {"points": 80, "threshold": 10, "levels": 1, "window_px": 16, "blur_px": 0.8}, words=300
)
COLOUR_SHAPE = Block("colour_shape")

_RECIPES = (
    Recipe("ofast", (OFAST,)),
    Recipe("default", (replace(OFAST, weight=0.3), Block(EMBEDDING)), components=64, copies=2, cost=1.0),
)
RECIPES = {recipe.name: recipe for recipe in _RECIPES}
