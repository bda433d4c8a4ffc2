"""From a name as users type it to a recipe: `mlus`, `mlus-colour`, `ofast-published`, `ofast+hlus`."""

from dataclasses import replace

from leukoscope.errors import InputError
from leukoscope.model.features import LOCAL
from leukoscope.model.recipe import Block, Recipe
from leukoscope_trainer.training.paper_recipes import PUBLISHED
from leukoscope_trainer.training.recipes import RECIPES

_COLOUR = "-colour"


def named_recipe(name: str, *, as_published: bool = False) -> Recipe:
    """Names joined by `+` are fused: their blocks stand side by side under one SVM."""
    parts = list(
        {part.name: part for part in (_single(part, as_published) for part in name.split("+"))}.values()
    )
    blocks = [block for part in parts for block in part.blocks]
    # A published recipe's γ suits only unscaled histograms, so a tuned part leads wherever there is one.
    leader = next((part for part in parts if part.scaled), parts[0])
    return replace(
        leader,
        name="+".join(part.name for part in parts),
        blocks=tuple(block for index, block in enumerate(blocks) if block not in blocks[:index]),
        components=sum(part.components for part in parts),
        copies=max(part.copies for part in parts),
    )


def as_local(block: Block) -> Block:
    """The quick oFAST block in the general form that gives the same descriptors. Others stay as they are."""
    if block.kind != "ofast":
        return block
    sampling = dict(block.settings)
    described = {"windows_px": [sampling.pop("window_px")], "blur_px": sampling.pop("blur_px")}
    return replace(block, kind=LOCAL, settings={"sampler": "ofast", "sampling": sampling, **described})


def _single(typed: str, as_published: bool) -> Recipe:
    name = typed.strip().casefold()
    plain = name.removesuffix(_COLOUR)
    base = plain.removesuffix(PUBLISHED)
    if base not in RECIPES:
        known = ", ".join(known for known in RECIPES if not known.endswith(PUBLISHED))
        raise InputError(f"no recipe is named {typed!r}; choose from {known}")
    key = base + PUBLISHED if as_published else plain
    if key not in RECIPES:
        raise InputError(f"{base} has no published settings; only paper 1's recipes do")
    return _in_colour(RECIPES[key]) if name != plain else RECIPES[key]


def _in_colour(recipe: Recipe) -> Recipe:
    if not any(block.words for block in recipe.blocks):
        raise InputError(f"{recipe.name} uses no SIFT descriptors, so it has no {_COLOUR} form")
    blocks = [
        replace(block, settings={**block.settings, "colour": True}) if block.words else block
        for block in map(as_local, recipe.blocks)
    ]
    return replace(recipe, name=recipe.name + _COLOUR, blocks=tuple(blocks))
