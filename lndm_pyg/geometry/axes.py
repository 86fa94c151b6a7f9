"""Estimate an object's axes from a scan. Manufactured objects have faces at right angles."""

import math
from functools import cache

import numpy as np
import torch
from torch import Tensor

_CANDIDATE_COUNT = 384
_SCORED_NORMAL_COUNT = 256
_REFINEMENT_STEPS = 6


@cache
def _make_candidates() -> np.ndarray:
    """Return the identity and super-Fibonacci rotations (Alexa, 2022), ``[R, 3, 3]``."""
    step = np.arange(_CANDIDATE_COUNT) + 0.5
    inner, outer = np.sqrt(step / _CANDIDATE_COUNT), np.sqrt(1 - step / _CANDIDATE_COUNT)
    alpha, beta = 2 * math.pi * step / math.sqrt(2), 2 * math.pi * step / 1.533751168755204
    vector = np.stack([inner * np.sin(alpha), inner * np.cos(alpha), outer * np.sin(beta)], 1)
    skew = np.cross(np.eye(3), vector[:, None])
    rotations = np.eye(3) + 2 * (outer * np.cos(beta))[:, None, None] * skew + 2 * skew @ skew
    return np.concatenate([np.eye(3)[None], rotations])


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Return the orthogonal polar factor of ``matrix [3, 3]``."""
    left, _, right = torch.linalg.svd(matrix.detach())
    rotation = left @ right
    if not matrix.requires_grad:
        return rotation
    # The SVD's gradient is infinite for repeated singular values. This Newton step is zero in
    # value, and has the polar factor's gradient.
    product, identity = rotation.T @ matrix, torch.eye(3, dtype=matrix.dtype)
    residual = (product - product.T)[[2, 0, 1], [1, 2, 0]]
    angles = torch.linalg.solve((product.trace() * identity - product).detach(), residual)
    return rotation + rotation @ torch.cross(identity, angles.expand(3, 3), dim=1)


def orient_axes(axes: Tensor, extents: Tensor, moments: Tensor) -> Tensor:
    """Sort the columns of ``axes`` by descending ``extents [3]``, and make a rotation of them.

    The first two take the sign of their ``moments [3]``. The third is their cross product.
    """
    signed = axes * torch.where(moments < 0, -1, 1)
    first, second, _ = signed[:, extents.argsort(descending=True, stable=True)].unbind(1)
    return torch.stack([first, second, torch.cross(first, second, dim=0)], dim=1)


def _orient_by_moments(axes: Tensor, points: Tensor) -> Tensor:
    local = (points @ axes).detach()
    return orient_axes(axes, local.square().sum(0), local.pow(3).sum(0))


def estimate_axes(points: Tensor, normals: Tensor) -> Tensor:
    """Return the rotation ``[3, 3]`` that maximizes the sum of ``(normal . axis) ** 8``.

    The axes are sorted by variance and signed by skewness. The search starts from the principal
    axes, so the result rotates with the input.

    Args:
        points: Centered float64 points ``[N, 3]``, in farthest-point order.
        normals: Their unoriented normals ``[N, 3]``.
    """
    with torch.no_grad():
        principal_axes = _orient_by_moments(torch.linalg.eigh(points.T @ points)[1], points)
        candidates = torch.from_numpy(_make_candidates())
        local_normals = (normals[:_SCORED_NORMAL_COUNT] @ principal_axes).float()
        cosines = candidates.mT.flatten(0, 1).float() @ local_normals.T
        scores = cosines.square_().square_().square_().view(len(candidates), -1).sum(1)
        axes = principal_axes @ candidates[scores.argmax()]
    for _ in range(_REFINEMENT_STEPS):
        axes = _orthogonalize(normals.T @ (normals @ axes).pow(7) + axes)
    return _orient_by_moments(axes, points)
