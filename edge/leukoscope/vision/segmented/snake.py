"""The gradient vector flow snake of Xu and Prince (1998)."""

from functools import cache

import cv2
import numpy as np

from leukoscope.vision.image import Floats

_SMOOTHNESS = 0.2  # μ; explicit diffusion is stable up to 0.25
_STEPS_BETWEEN_RESPACING = 10
_FEWEST_POINTS = 12


def gradient_vector_flow(edges: Floats, iterations: int) -> Floats:
    """The gradient of an edge map, diffused into the flat parts: height × width × (x, y).

    It minimises μ|∇v|² + |∇f|²|v − ∇f|², and reaches about the square root of `iterations` pixels from an edge.
    """
    edges = edges.astype(np.float32) / max(float(edges.max()), 1e-9)
    gradient = cv2.merge([cv2.Sobel(edges, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1))])
    strength = cv2.transform(gradient * gradient, np.ones((2, 2)))
    # The pull towards the gradient is taken implicitly, so that a steep edge cannot make the steps unstable.
    kept: Floats = 1 / (1 + strength)
    pull = strength * gradient * kept
    diffuse = np.array([[0, 1, 0], [1, 1 / _SMOOTHNESS - 4, 1], [0, 1, 0]], np.float32) * _SMOOTHNESS
    flow: Floats = gradient
    for _ in range(iterations):
        flow = cv2.filter2D(flow, -1, diffuse, borderType=cv2.BORDER_REPLICATE)
        flow *= kept
        flow += pull
    return flow


def snake(outline: Floats, flow: Floats, *, tension: float, rigidity: float, steps: int) -> Floats:
    """Let a closed outline, as rows of x, y, settle in a flow. It moves at most half a pixel a step."""
    speed = cv2.magnitude(*cv2.split(flow))
    force = flow * (0.5 / (speed + np.float32(1e-9)))[..., None]
    for step in range(steps):
        if step % _STEPS_BETWEEN_RESPACING == 0:
            outline = _respaced(outline)
        pull = look_up(force, outline[None])[0]
        outline = _relaxation(len(outline), tension, rigidity) @ (outline + pull)
    return outline


def look_up(field: Floats, places: Floats) -> Floats:
    """A field's values at a two-dimensional array of x, y, between pixels too."""
    return cv2.remap(field, places, np.empty(0), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _respaced(outline: Floats) -> Floats:
    """A point about every two pixels, so that the outline can lengthen into a bay."""
    closed = np.vstack([outline, outline[:1]])
    along_px = np.append(0, np.cumsum(np.hypot(*np.diff(closed, axis=0).T)))
    # Whole dozens keep the cache of matrices small.
    points = _FEWEST_POINTS * int(np.clip(round(along_px[-1] / 2 / _FEWEST_POINTS), 1, 30))
    wanted_px = np.linspace(0, along_px[-1], points, endpoint=False)
    return np.column_stack([np.interp(wanted_px, along_px, axis) for axis in closed.T]).astype(np.float32)


@cache
def _relaxation(points: int, tension: float, rigidity: float) -> Floats:
    """The matrix of one implicit step under the snake's internal forces."""
    same = np.eye(points)
    bend = 2 * same - np.roll(same, 1, axis=0) - np.roll(same, -1, axis=0)
    return np.linalg.inv(same + tension * bend + rigidity * bend @ bend).astype(np.float32)
