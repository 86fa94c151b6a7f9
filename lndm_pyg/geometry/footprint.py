"""The minimum-perimeter rectangle around a cloud's horizontal projection."""

import math

import numpy as np
import torch
from torch import Tensor

from lndm_pyg.jit import kernel

TIE_TOLERANCE = 1e-6  # Near-ties resolve one way, so that rounding cannot rotate a symmetric scan.
_MAX_CANDIDATE_EDGES = 1024  # Keeps the search linear in the size of the hull.


@kernel
def _find_best_edge(x: np.ndarray, y: np.ndarray) -> tuple[int, int, bool]:
    """Return the endpoints of the hull edge on the best rectangle, and whether that side is short.

    The points are sorted by x, then y. The endpoints are equal if all points coincide.
    """
    hull, size = np.empty(2 * len(x) + 1, np.intp), 0
    for is_upper_chain in range(2):
        min_size = size + 1
        for step in range(len(x)):
            c = len(x) - 1 - step if is_upper_chain else step
            while size > min_size:
                a, b = hull[size - 2], hull[size - 1]
                if (x[b] - x[a]) * (y[c] - y[a]) > (y[b] - y[a]) * (x[c] - x[a]):
                    break
                size -= 1
            hull[size] = c
            size += 1
    best_perimeter, start, end, is_short_side = np.inf, 0, 0, False
    for edge in range(0, size - 1, size // _MAX_CANDIDATE_EDGES + 1):
        a, b = hull[edge], hull[edge + 1]
        length = np.hypot(x[b] - x[a], y[b] - y[a])
        if length == 0:
            continue
        cos, sin = (x[b] - x[a]) / length, (y[b] - y[a]) / length
        u0, u1, v0, v1 = np.inf, -np.inf, np.inf, -np.inf
        for corner in hull[:size]:
            u, v = x[corner] * cos + y[corner] * sin, y[corner] * cos - x[corner] * sin
            u0, u1, v0, v1 = min(u0, u), max(u1, u), min(v0, v), max(v1, v)
        if (u1 - u0) + (v1 - v0) < best_perimeter * (1 - TIE_TOLERANCE):
            best_perimeter, start, end = (u1 - u0) + (v1 - v0), a, b
            is_short_side = u1 - u0 < (v1 - v0) * (1 - TIE_TOLERANCE)
    return start, end, is_short_side


def align_footprint(coordinates: Tensor) -> Tensor:
    """Return the rotation ``[3, 3]`` about z that aligns x with the rectangle's long side.

    ``coordinates`` is ``[3, N]``. The criterion is the perimeter, since by area two perpendicular
    walls tie with their diagonal.
    """
    x, y, _ = coordinates.detach().numpy()
    order = np.argsort(x + 1e-9 * y)
    start, end, is_short_side = _find_best_edge(x[order], y[order])
    if start == end:
        return torch.eye(3, dtype=torch.float64)
    dx, dy, _ = coordinates[:, order[end]] - coordinates[:, order[start]]
    angle = torch.atan2(dy, dx) + math.pi / 2 * is_short_side
    cos, sin, zero = angle.cos(), angle.sin(), angle.new_zeros(())
    return torch.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1]).view(3, 3)
