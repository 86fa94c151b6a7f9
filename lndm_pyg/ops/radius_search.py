"""Exact searches for the points within a radius."""

import numpy as np
import torch
from torch import Tensor

from lndm_pyg.errors import InputError
from lndm_pyg.ops import kernels
from lndm_pyg.ops.backends import get_direct_backend
from lndm_pyg.ops.clouds import (
    get_cloud_sizes,
    is_at_most_float32,
    make_paired_ptrs,
    recenter_to_float32,
    table_to_edges,
    validate_points,
)
from lndm_pyg.ops.neighbors import get_center_dim

_MAX_FLOAT32 = float(np.finfo(np.float32).max)
_MAX_RADIUS = _MAX_FLOAT32**0.5


def _search_radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batches: tuple[Tensor | None, Tensor | None, int | None],
    max_count: int,
    center_dim: int,
    drops_loops: bool,
) -> Tensor:
    if not r >= 0:
        raise InputError(f"r must be at least 0, not {r}")
    if max_count < 1:
        raise InputError(f"max_num_neighbors must be at least 1, not {max_count}")
    if direct := get_direct_backend(x):
        squared_radius = float(r) ** 2 if r < _MAX_RADIUS else _MAX_FLOAT32
        edges = direct.find_edges(x, y, batches, max_count, center_dim, drops_loops, squared_radius)
        if edges is not None:
            return edges
    x, y = validate_points(x, "x"), validate_points(y, "y")
    ptrs = make_paired_ptrs(x, y, *batches)
    table = _search_tensors(x, y, float(r), *ptrs, max_count, drops_loops)
    return table_to_edges(table, center_dim, has_padding=True)


def _search_tensors(
    x: Tensor, y: Tensor, r: float, ptr_x: Tensor, ptr_y: Tensor, max_count: int, drops_loops: bool
) -> Tensor:
    """Return the neighbor indices ``[M, k]``, with -1 for padding."""
    if len(x) == 0 or len(y) == 0:
        return x.new_empty(len(y), 0, dtype=torch.long)
    rounded_x, rounded_y = recenter_to_float32(x, ptr_x, y, ptr_y)
    # For wider types, the float32 search has a margin, and the exact distances then decide.
    is_rounded = not is_at_most_float32(x, y)
    margin = 4 * torch.finfo().eps * (r + float(rounded_y.norm(dim=1).max())) if is_rounded else 0
    squared_radius, max_size = min((r + margin) ** 2, _MAX_FLOAT32), max(get_cloud_sizes(ptr_x))
    max_width = max_size if is_rounded else min(max_count + drops_loops, max_size)
    for width in kernels.iterate_table_widths(max_width):
        table = kernels.radius(rounded_x, rounded_y, ptr_x, ptr_y, width, squared_radius)
        is_edge = table >= 0
        if drops_loops:
            is_edge &= table != torch.arange(len(y), device=y.device).unsqueeze(1)
        if is_rounded:
            is_edge &= (x[table].double() - y.unsqueeze(1)).square().sum(2) < r * r
        counts = is_edge.cumsum(1)
        if not ((table[:, -1] >= 0) & (counts[:, -1] < max_count)).any():
            break
    return table.where(is_edge & (counts <= max_count), -1)


def radius(
    x: Tensor,
    y: Tensor,
    r: float,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    max_num_neighbors: int = 32,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Find the points of ``x [N, D]`` that are closer than ``r`` to each point of ``y [M, D]``.

    Args:
        max_num_neighbors: Of more points than this, those with the lowest indices are returned.

    The other arguments are those of :func:`knn`. Returns ``[2, E]``, sorted: row 0 indexes ``y``,
    and row 1 ``x``.
    """
    return _search_radius(x, y, r, (batch_x, batch_y, batch_size), max_num_neighbors, 0, False)


def radius_graph(
    x: Tensor,
    r: float,
    batch: Tensor | None = None,
    loop: bool = False,
    max_num_neighbors: int = 32,
    flow: str = "source_to_target",
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Connect each point of ``x [N, D]`` to those closer than ``r``.

    See :func:`radius` and :func:`knn_graph` for the arguments. Returns ``[2, E]``, sorted by
    center.
    """
    batches = batch, batch, batch_size
    return _search_radius(x, x, r, batches, max_num_neighbors, get_center_dim(flow), not loop)
