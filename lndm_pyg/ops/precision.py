"""Exact searches for float64 clouds whose extent is too large for the float32 kernels."""

from itertools import pairwise

import torch
from torch import Tensor

from lndm_pyg.ops.clouds import is_at_most_float32

# A float32 result is accepted if its rounding error is below this fraction of its distance.
_MAX_RELATIVE_ERROR = 1e-3
_MAX_BRUTE_FORCE_PAIRS = 2**22


def _search_float64(x: Tensor, y: Tensor, k: int) -> Tensor:
    """Return the indices ``[M, k]`` of the nearest of ``x [N, D]`` for each of ``y [M, D]``."""
    if len(x) * len(y) <= _MAX_BRUTE_FORCE_PAIRS:
        distances = torch.cdist(y, x, compute_mode="donot_use_mm_for_euclid_dist")
        return (
            distances.argmin(1, keepdim=True) if k == 1 else distances.argsort(stable=True)[:, :k]
        )
    from scipy.spatial import KDTree

    indices = KDTree(x.cpu().numpy()).query(y.cpu().numpy(), k)[1]
    return torch.from_numpy(indices).view(-1, k).to(x.device)


def refine_neighbors(
    table: Tensor, x: Tensor, y: Tensor, rounded_y: Tensor, ptr_x: Tensor, ptr_y: Tensor
) -> Tensor:
    """Repeat in float64 the queries that float32 cannot resolve, and update ``table`` in place.

    Args:
        table: The float32 search's indices ``[M, k]`` into ``x``, padded with -1.
        rounded_y: The recentered float32 queries that it used.
    """
    if is_at_most_float32(x, y) or table.numel() == 0 or torch.compiler.is_compiling():
        return table
    x, y = x.double(), y.double()
    distances = (x.index_select(0, table[:, -1].clamp(min=0)) - y).norm(dim=1)
    errors = torch.finfo(torch.float32).eps * rounded_y.norm(dim=1)
    is_uncertain = (errors > _MAX_RELATIVE_ERROR * distances) & (distances > 0)
    if not is_uncertain.any():
        return table
    for (x_start, x_end), (y_start, y_end) in zip(
        pairwise(ptr_x.tolist()), pairwise(ptr_y.tolist()), strict=True
    ):
        queries = y_start + is_uncertain[y_start:y_end].nonzero().squeeze(1)
        if len(queries) and (k := min(table.size(1), x_end - x_start)):
            table[queries, :k] = x_start + _search_float64(x[x_start:x_end], y[queries], k)
    return table
