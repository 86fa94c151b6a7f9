"""The F-score of the surface that a scan does not show."""

import torch
from torch import Tensor

from lndm_pyg.geometry import compute_diagonal, compute_distances
from lndm_pyg.metrics.chamfer import Reduction, reduce_scores, split_clouds

UNSEEN_THRESHOLD = 0.02  # As a fraction of the diagonal of the target's bounding box.


def _score_cloud(generated: Tensor, target: Tensor, scan: Tensor, threshold: float) -> Tensor:
    max_distance = threshold * compute_diagonal(target)

    def is_near(x: Tensor, y: Tensor) -> Tensor:
        return compute_distances(x, y) <= max_distance

    rates = []
    for source, other in ((generated, target), (target, generated)):
        unseen = source[~is_near(source, scan)]
        if len(unseen) == 0 or len(other) == 0:
            return max_distance.new_zeros(())
        rates.append(is_near(unseen, other).to(max_distance.dtype).mean())
    precision, recall = rates
    return 2 * precision * recall / (precision + recall).clamp(min=1e-30)


def unseen_f_score(
    x: Tensor,
    y: Tensor,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    *,
    scan: Tensor,
    batch_scan: Tensor | None = None,
    threshold: float = UNSEEN_THRESHOLD,
    reduction: Reduction = "mean",
) -> Tensor:
    """The F-score of generated points ``x`` against the target ``y``, away from the input ``scan``.

    Precision and recall count only the points that are farther than the threshold from ``scan``.
    The score is 0 if there are none, so the input alone scores 0.

    Args:
        scan: The input points, batched like ``x`` and ``y``.
        batch_scan: The sorted cloud index of each point of ``scan``.
        threshold: The inlier distance, as a fraction of the diagonal of ``y``'s bounding box.

    The other arguments are those of :func:`chamfer_distance`. A cloud of ``x`` may be empty.
    """
    targets = split_clouds(y, batch_y, "y")
    generated = split_clouds(x, batch_x, "x", len(targets), allow_empty=True)
    scans = split_clouds(scan, batch_scan, "scan", len(targets))
    scores = [
        _score_cloud(*clouds, threshold) for clouds in zip(generated, targets, scans, strict=True)
    ]
    return reduce_scores(torch.stack(scores), reduction)
