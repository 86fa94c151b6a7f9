"""Normals for the points of a completed cloud that have none."""

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric.data import Data

from lndm_pyg.geometry import estimate_normals
from lndm_pyg.ops import nearest

_MAX_ESTIMATED_POINTS = 8192  # Further points take the normal of the nearest of these.


def estimate_outward_normals(pos: Tensor, generated: Data) -> Tensor:
    """Estimate unit normals ``[N, 3]`` for ``pos`` from local planes.

    They are oriented like the predicted surface in ``generated``, or else away from the centroid.
    """
    if len(pos) == 0:
        return torch.empty(0, 3)
    samples = pos.detach()[:: len(pos) // _MAX_ESTIMATED_POINTS + 1].double()
    centered = samples - samples.mean(0)
    centered = (centered / centered.abs().max().clamp(min=1e-300)).float()
    if len(generated.get("surface_pos", ())):
        reference = generated.surface_normal[nearest(samples, generated.surface_pos)]
    else:
        reference = normalize(centered)
    normals = estimate_normals(centered, centered)
    normals = normals * torch.where((normals * reference).sum(1, keepdim=True) < 0, -1, 1)
    # Collinear neighbors give a zero vector, which the reference then replaces.
    normals = normalize(normals + 1e-4 * reference + 1e-8)
    return normals if len(samples) == len(pos) else normals[nearest(pos.detach(), samples)]


def get_generated_normals(generated: Data) -> Tensor:
    """Return the predicted normals ``[M, 3]``, or estimated ones if the network has none."""
    return (
        generated.normal
        if "normal" in generated
        else estimate_outward_normals(generated.pos, generated)
    )
