"""Earth mover's distance."""

import torch
from torch import Tensor

from lndm_pyg.errors import InputError
from lndm_pyg.geometry import sample_farthest
from lndm_pyg.metrics.chamfer import Reduction, reduce_scores, split_clouds


def _subsample(pos: Tensor, count: int) -> Tensor:
    """Sample by FPS.

    Sorting first makes the result independent of the point order, ties included.
    """
    if len(pos) == count:
        return pos
    pos = pos[torch.unique(pos.detach(), dim=0, return_inverse=True)[1].argsort()]
    return pos[sample_farthest(pos, count)]


def earth_movers_distance(
    x: Tensor,
    y: Tensor,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    points: int = 1024,
    reduction: Reduction = "mean",
) -> Tensor:
    """The mean Euclidean distance under the optimal one-to-one matching of each pair of clouds.

    The matching is exact, and takes cubic time. So both clouds are first subsampled by FPS to
    ``points``, or to the size of the smaller one. The other arguments are those of
    :func:`chamfer_distance`.
    """
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    if not 1 <= points <= 16_384:
        raise InputError(f"points must be between 1 and 16384, not {points}")
    targets, distances = split_clouds(y, batch_y, "y"), []
    for pair in zip(split_clouds(x, batch_x, "x", len(targets)), targets, strict=True):
        first, second = (_subsample(pos, min(points, *map(len, pair))) for pos in pair)
        cost = cdist(*(pos.double().numpy(force=True) for pos in (first, second)))
        distances.append((first - second[linear_sum_assignment(cost)[1]]).norm(dim=1).mean())
    return reduce_scores(torch.stack(distances), reduction)
