"""Metrics for real scans, which have no ground truth."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from lndm_pyg.errors import InputError
from lndm_pyg.metrics.chamfer import Reduction, chamfer_distance, reduce_scores


def fidelity(
    x: Tensor,
    y: Tensor,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    squared: bool = False,
    reduction: Reduction = "mean",
) -> Tensor:
    """The mean distance from the input ``x`` to the output ``y``. PoinTr squares it; PCN does not.

    The arguments are those of :func:`chamfer_distance`.
    """
    return chamfer_distance(x, y, batch_x, batch_y, squared, "x_to_y", reduction)


def consistency(tracks: Iterable[Sequence[Tensor]], reduction: Reduction = "mean") -> Tensor:
    """The mean CD-L2 between consecutive clouds of each track that has at least two."""
    means = [
        torch.stack([chamfer_distance(*pair) for pair in pairwise(track)]).mean()
        for track in tracks
        if len(track) > 1
    ]
    if not means:
        raise InputError("consistency requires a track of at least two frames")
    return reduce_scores(torch.stack(means), reduction)
