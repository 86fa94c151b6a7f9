"""Normal estimation."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lndm_pyg.geometry.points import find_neighbors

_SQUARING_STEPS = 10


def estimate_normals(points: Tensor, queries: Tensor, k: int = 16) -> Tensor:
    """Estimate unoriented normals ``[M, 3]`` at ``queries`` from the ``k`` nearest ``points``.

    The normal is the covariance's smallest eigenvector, found by repeated squaring of its adjugate.
    Unlike ``eigh``, this has finite gradients for repeated eigenvalues. It is zero where the
    neighbors are collinear.
    """
    neighbors = points[find_neighbors(points, queries, k)]
    offsets = neighbors - neighbors.mean(1, keepdim=True)
    offsets = normalize(offsets.flatten(1)).view_as(offsets)
    covariance = offsets.mT @ offsets
    adjugate = torch.cross(covariance.roll(-1, 1), covariance.roll(-2, 1), dim=2)
    for _ in range(_SQUARING_STEPS):
        adjugate = normalize(adjugate.flatten(1)).view_as(adjugate)
        adjugate = adjugate @ adjugate
    return normalize(adjugate[torch.arange(len(queries)), adjugate.norm(dim=2).argmax(1)])
