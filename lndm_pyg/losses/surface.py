"""Losses for points with normals and confidences, and for occupancy.

Distances are in units of the inlier threshold, 2% of the diagonal of each target's bounding box.
"""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize
from torch_geometric.data import Batch

from lndm_pyg.metrics import UNSEEN_THRESHOLD
from lndm_pyg.ops import find_knn, find_nearest, make_uniform_ptr, ptr_to_batch

_SUBSAMPLING_STRIDE = 4  # Each direction is estimated from every fourth point.
_NORMAL_NEIGHBORS = 8
_UNSEEN_WEIGHT = 1.7  # The weight of target points that are far from the input.


def _subsample_target(batch: Batch, stride: int) -> tuple[Tensor, Tensor]:
    """Return every ``stride``-th target point, and their offsets ``[B + 1]``."""
    return batch.target[::stride], (batch.target_ptr + stride - 1) // stride


def _match_points(
    x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor, batch: Batch
) -> tuple[Tensor, Tensor]:
    """Return the distance ``[N]`` in thresholds from each ``x`` to its nearest ``y``, and the
    index.
    """
    indices = find_nearest(x, y, ptr_x, ptr_y)[0]
    thresholds = UNSEEN_THRESHOLD * batch.target_diagonal[ptr_to_batch(ptr_x, len(x), x.device)]
    return (x - y.index_select(0, indices)).norm(dim=1) / thresholds, indices


def _penalize_distance(distance: Tensor) -> Tensor:
    """A concave penalty, so that an uncertain point takes the likeliest surface, not the mean."""
    return 0.3 * distance + distance.log1p()


def compute_surface_losses(
    points: Tensor, normals: Tensor, confidence_logits: Tensor, batch: Batch
) -> dict[str, Tensor]:
    """Compute the terms for ``points`` and ``normals [B, N, 3]`` and ``confidence_logits [B, N]``.

    ``batch`` has ``pos``, ``target``, their offsets and ``target_diagonal [B]``. It may have
    ``target_normal``.
    """
    batch_size, size = points.shape[:2]
    subset = torch.randperm(size, device=points.device)[: -(-size // _SUBSAMPLING_STRIDE)]
    sampled_points, normals, confidence_logits = (
        values.index_select(1, subset).flatten(0, 1)
        for values in (points, normals, confidence_logits)
    )
    sampled_ptr = make_uniform_ptr(batch_size, len(subset))
    accuracy, nearest = _match_points(
        sampled_points, batch.target, sampled_ptr, batch.target_ptr, batch
    )
    target, target_ptr = _subsample_target(batch, _SUBSAMPLING_STRIDE)
    ptr = make_uniform_ptr(batch_size, size)
    coverage, _ = _match_points(target, points.flatten(0, 1), target_ptr, ptr, batch)
    is_unseen = _match_points(target, batch.pos, target_ptr, batch.ptr, batch)[0] > 1
    is_inlier = (accuracy < 1).float()
    losses = {
        "accuracy": _penalize_distance(accuracy).mean(),
        "coverage": (
            torch.where(is_unseen, _UNSEEN_WEIGHT, 1) * _penalize_distance(coverage)
        ).mean(),
        "confidence": 0.3 * binary_cross_entropy_with_logits(confidence_logits, is_inlier),
    }
    if "target_normal" in batch:
        target_normals = batch.target_normal[nearest]
        # Near the surface, the distance to a sample is mostly tangential, and blurs the result.
        heights = ((sampled_points - batch.target[nearest]) * target_normals).sum(1).abs()
        thresholds = UNSEEN_THRESHOLD * batch.target_diagonal.repeat_interleave(len(subset))
        losses["plane"] = 0.4 * (heights / thresholds).clamp(max=0.5).mean()
        cosine = (normalize(normals, eps=1e-3) * target_normals).sum(1)
        losses["normal"] = 0.3 * (is_inlier * (1 - cosine**2 + 0.4 * (1 - cosine))).mean()
    else:  # Without labels, a normal is perpendicular to the target's local edges, in either sign.
        anchors = batch.target[nearest]
        neighbors = find_knn(
            batch.target, anchors, batch.target_ptr, sampled_ptr, _NORMAL_NEIGHBORS
        )
        edges = normalize(batch.target[neighbors] - anchors.unsqueeze(1), dim=2) * (
            neighbors >= 0
        ).unsqueeze(2)
        cosines = (edges * normalize(normals, eps=1e-3).unsqueeze(1)).sum(2)
        losses["normal"] = 0.6 * (is_inlier * cosines.square().mean(1)).mean()
    return losses


def compute_seed_loss(stages: list[Tensor], batch: Batch) -> Tensor:
    """Compute a Chamfer loss that favors coverage, summed over the coarse ``stages [B, S, 3]``."""
    batch_size, size = stages[0].shape[:2]
    stride = max(int(batch.target_ptr.diff().min()) // (4 * size), 1)
    target, target_ptr = _subsample_target(batch, stride)
    ptr, terms = make_uniform_ptr(batch_size, size), []
    for seeds in (stage.flatten(0, 1) for stage in stages):
        terms.append(_match_points(seeds, target, ptr, target_ptr, batch)[0].mean())
        terms.append(2 * _match_points(target, seeds, target_ptr, ptr, batch)[0].mean())
    return 0.1 * torch.stack(terms).sum()


def compute_occupancy_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Compute the cross-entropy of ``logits [B, Q]`` against ``batch.occupancy [B * Q]``."""
    return 2 * binary_cross_entropy_with_logits(logits.flatten(), batch.occupancy)
