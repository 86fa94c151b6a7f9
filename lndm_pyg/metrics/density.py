"""The density-aware Chamfer distance, and the two one-sided distances for scans without truth."""

import torch
from torch import Tensor

from lndm_pyg.metrics.chamfer import NearestOffsets, Reduction, reduce_scores, validate_and_match
from lndm_pyg.ops import get_cloud_sizes


def reduce_density_aware(
    offsets: list[NearestOffsets], alpha: float = 1000, exponent: float = 1
) -> Tensor:
    """Return the density-aware Chamfer distance ``[B]`` of both directions' ``offsets``."""
    terms = []
    for source, other in (offsets, offsets[::-1]):
        ones = source.offsets.new_ones(len(source.indices))
        counts = ones.new_zeros(len(other.indices)).index_add(0, source.indices, ones)[
            source.indices
        ]
        similarity = (-alpha * source.offsets.square().sum(1)).exp() / (counts**exponent + 1e-6)
        size_ratios = (source.ptr.diff() / other.ptr.diff()).to(ones, non_blocking=True)
        terms.append(1 - size_ratios * source.mean(similarity))
    return (terms[0] + terms[1]) / 2


def density_aware_chamfer_distance(
    x: Tensor,
    y: Tensor,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    alpha: float = 1000,
    exponent: float = 1,
    reduction: Reduction = "mean",
) -> Tensor:
    """DCD (Wu et al., NeurIPS 2021). It is in [0, 1] for equal sizes, and else may be negative.

    Args:
        alpha: The scale of squared distances: 1000 for evaluation, 40 or 200 for training.
        exponent: Of the count of points that share a nearest neighbor: 1, or 0.5 for training.

    The other arguments are those of :func:`chamfer_distance`.
    """
    offsets = validate_and_match(x, y, batch_x, batch_y, both=True)
    return reduce_scores(reduce_density_aware(offsets, alpha, exponent), reduction)


def unidirectional_chamfer_distance(
    x: Tensor,
    y: Tensor,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    reduction: Reduction = "mean",
) -> Tensor:
    """UCD: the mean squared distance from the scan ``x`` to the output ``y``."""
    (offsets,) = validate_and_match(x, y, batch_x, batch_y, both=False)
    return reduce_scores(offsets.compute_mean_distance(squared=True), reduction)


def unidirectional_hausdorff_distance(
    x: Tensor,
    y: Tensor,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    reduction: Reduction = "mean",
) -> Tensor:
    """UHD: the largest distance from the scan ``x`` to the output ``y``."""
    (offsets,) = validate_and_match(x, y, batch_x, batch_y, both=False)
    lengths = offsets.compute_lengths().split(get_cloud_sizes(offsets.ptr))
    return reduce_scores(torch.stack([part.max() for part in lengths]), reduction)
