"""The recipes of the two papers: tuned for our crops, and with the settings that paper 1 prints."""

from dataclasses import replace
from typing import Any

from leukoscope.model.features import LOCAL, SEGMENTED
from leukoscope.model.recipe import Block, Recipe

PUBLISHED = "-published"
BANDWIDTHS_PX = [0.6, 1.0, 2.0]

_PAPER_SIDE_PX = 512
_PAPER_WORDS = 500
_PYRAMID_LEVELS = 3


def paper_recipes(ofast: Block, colour_shape: Block) -> list[Recipe]:
    """All of them but the tuned `ofast`, whose block `classic` shares."""
    return [*_tuned_bags(), *_published_bags(), *_segmented(ofast, colour_shape)]


def _local(sampler: str, sampling: dict[str, Any], **settings: Any) -> Block:
    return Block(LOCAL, {"sampler": sampler, "sampling": sampling, **settings}, words=300)


def _tuned_bags() -> list[Recipe]:
    dense = {"windows_px": [20], "blur_px": 0.4, "faint": 12, "turn": True}
    sparse = {"windows_px": [20, 28], "blur_px": 0.5, "turn": True}
    region = {"region_px": 80, "stride_px": 3}
    censure = {"scales": [1, 5], "threshold": 0.005, "line_threshold": 1000}
    sift = {"peak": 1, "edge": 10, "layers": 3, "doubled": True, "blur_px": 1.2}
    lus = _local("uniform", region, **dense)
    blocks = {
        "sift": _local("sift", sift, windows_px=[20], blur_px=0.8),
        "censure": _local("censure", {"shape": "STAR", **censure}, **sparse),
        "censure-box": _local("censure", {"shape": "DoB", **censure}, **sparse),
        "gus": _local("uniform", {"region_px": 128, "stride_px": 4}, **dense),
        "lus": lus,
        "fs": _local("foveal", {}, **dense),
        "mlus": _local(
            "multiscale", {"region_px": 96, "stride_px": 4}, **dense | {"windows_px": [16, 24, 32]}
        ),
        "hlus": replace(lus, levels=_PYRAMID_LEVELS, level_weight=0.25),
    }
    return [Recipe(name, (block,), gamma=0.5) for name, block in blocks.items()]


def _published_bags() -> list[Recipe]:
    """Tables 1 to 3. The paper gives no strides for its uniform grids, but 10 px gives its counts of points."""
    plain = {"windows_px": [16], "blur_px": 1.6, "side_px": _PAPER_SIDE_PX, "stretch": False}
    region = {"region_px": 312, "stride_px": 10}
    censure = {"scales": [1, 7], "threshold": 0.01, "line_threshold": 50}
    sift = {"peak": 0.5, "edge": 10, "layers": 3, "doubled": False, "blur_px": 1.6}
    ofast = {"points": 200, "threshold": 0.04, "harris_k": 0, "levels": 8, "scale_factor": 1.2}
    # The paper called VLFeat's PHOW, whose bins are 4, 6, 8 and 10 px wide and blurred by a sixth of that.
    phow = plain | {"windows_px": [16, 24, 32, 40], "blur_px": 4 / 6}
    lus = _local("uniform", region, **plain)
    blocks = {
        "ofast": _local("harris_ofast", ofast, **plain),
        "sift": _local("sift", sift, **plain),
        "censure": _local("censure", {"shape": "STAR", **censure}, **plain),
        "censure-box": _local("censure", {"shape": "DoB", **censure}, **plain),
        "gus": _local("uniform", region | {"region_px": _PAPER_SIDE_PX}, **plain),
        "lus": lus,
        "fs": _local("foveal", {}, **plain),
        "mlus": _local("multiscale", region, **phow),
        "hlus": replace(lus, levels=_PYRAMID_LEVELS),
    }
    # Keeping as many components as words is hLUS's PCA; it only turns the others, which no kernel notices.
    return [
        Recipe(
            name + PUBLISHED,
            (replace(block, words=_PAPER_WORDS, root=False),),
            components=_PAPER_WORDS,
            gamma=100.0,
            scaled=False,
            search="full",
        )
        for name, block in blocks.items()
    ]


def _segmented(ofast: Block, colour_shape: Block) -> list[Recipe]:
    textures: dict[str, dict[str, Any]] = {
        "geometry": {},
        "meanshift": {"bandwidths_px": BANDWIDTHS_PX},
        "glcm": {"glcm_distances_px": [1, 3]},
        "lbp": {"lbp_radii_px": [1, 2, 3]},
    }
    everything = Block(
        SEGMENTED, textures["meanshift"] | textures["glcm"] | textures["lbp"] | {"colour": True}
    )
    return [
        *(Recipe(name, (Block(SEGMENTED, settings),), gamma=0.3) for name, settings in textures.items()),
        Recipe(
            "classic", (replace(ofast, weight=0.7), replace(colour_shape, weight=0.7), everything), gamma=0.5
        ),
    ]
