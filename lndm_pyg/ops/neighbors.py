"""Exact neighbor searches within each cloud of a batch."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from lndm_pyg.errors import InputError, NeighborLimitError
from lndm_pyg.ops import kernels
from lndm_pyg.ops.backends import get_direct_backend
from lndm_pyg.ops.clouds import (
    get_cloud_sizes,
    make_paired_ptrs,
    make_uniform_ptr,
    recenter_to_float32,
    table_to_edges,
    validate_points,
)
from lndm_pyg.ops.precision import refine_neighbors


def find_knn(x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor, k: int) -> Tensor:
    """Return the indices ``[M, k]`` into ``x`` for each ``y``, padded with -1, for host offsets."""
    x, y = x.detach(), y.detach()
    rounded_x, rounded_y = recenter_to_float32(x, ptr_x, y, ptr_y)
    table = kernels.knn(rounded_x, rounded_y, ptr_x, ptr_y, k)
    return refine_neighbors(table, x, y, rounded_y, ptr_x, ptr_y)


def _search(
    x: Tensor, y: Tensor, k: int, ptr_x: Tensor, ptr_y: Tensor, cosine: bool
) -> tuple[Tensor, bool]:
    """Return the neighbor indices ``[M, <= k]``, and whether they may be padded with -1."""
    if cosine:
        x, y = (normalize(pos.to(torch.promote_types(pos.dtype, torch.float32))) for pos in (x, y))
        if not (is_nonzero := x.any(1, keepdim=True)).all():  # A zero vector has no angle.
            x, y = torch.cat([x, 3.0 * ~is_nonzero], 1), torch.nn.functional.pad(y, (0, 1))
    sizes = get_cloud_sizes(ptr_x)
    k = min(k, max(1, *sizes))
    return find_knn(x, y, ptr_x, ptr_y, k), min(sizes) < k


def _check_k(k: int) -> None:
    if k < 1:
        raise InputError(f"k must be at least 1, not {k}")


def get_center_dim(flow: str) -> int:
    """Return the row of an ``edge_index`` that holds the centers."""
    if flow not in ("source_to_target", "target_to_source"):
        raise InputError(f"flow must be 'source_to_target' or 'target_to_source', not {flow!r}")
    return int(flow == "source_to_target")


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Find the ``k`` nearest points of ``x`` for each point of ``y``.

    Args:
        x: Points to search ``[N, D]``.
        y: Queries ``[M, D]``.
        k: Neighbors per query. A smaller cloud gives all its points.
        batch_x: The sorted cloud index ``[N]`` of each point.
        batch_y: The sorted cloud index ``[M]`` of each query.
        cosine: Rank by angle instead of by distance.
        num_workers: Accepted as in PyG. Threads follow ``torch.get_num_threads()``.
        batch_size: The number of clouds.

    Returns:
        ``[2, E]``, nearest first. Row 0 indexes ``y`` and row 1 ``x``: swap them for a
        layer.
    """
    _check_k(k)
    if not cosine and (direct := get_direct_backend(x)):
        edges = direct.find_edges(x, y, (batch_x, batch_y, batch_size), k, 0, False)
        if edges is not None:
            return edges
    x, y = validate_points(x, "x"), validate_points(y, "y")
    if len(x) == 0 and len(y) > 0:
        raise InputError("x is empty: there are no points to search")
    table, has_padding = _search(
        x, y, k, *make_paired_ptrs(x, y, batch_x, batch_y, batch_size), cosine
    )
    return table_to_edges(table, 0, has_padding)


def knn_graph(
    x: Tensor,
    k: int,
    batch: Tensor | None = None,
    loop: bool = False,
    flow: str = "source_to_target",
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """Connect each point of ``x [N, D]`` to its ``k`` nearest.

    Args:
        loop: Let a point be its own neighbor.
        flow: ``"source_to_target"`` puts neighbors in row 0 and centers in row 1, ready for a
            layer. ``"target_to_source"`` swaps them.

    The other arguments are those of :func:`knn`. Returns ``[2, E]``, sorted by center.
    """
    _check_k(k)
    center_dim = get_center_dim(flow)
    if not cosine and (direct := get_direct_backend(x)):
        edges = direct.find_edges(x, x, (batch, batch, batch_size), k, center_dim, not loop)
        if edges is not None:
            return edges
    x = validate_points(x, "x")
    ptrs = make_paired_ptrs(x, x, batch, batch, batch_size)
    try:
        table, has_padding = _search(x, x, k + (not loop), *ptrs, cosine)
    except NeighborLimitError as error:
        raise NeighborLimitError(k, error.limit - (not loop)) from None
    if not loop:
        # A point is its own first neighbor unless it has duplicates, so few rows change.
        indices = (table[:, 0] != torch.arange(len(x), device=x.device)).nonzero().squeeze(1)
        neighbors = table[indices]
        past_self = (neighbors == indices.unsqueeze(1)).cumsum(1)[:, :-1] > 0
        table = table[:, 1:]
        table[indices] = torch.where(past_self, neighbors[:, 1:], neighbors[:, :-1])
    return table_to_edges(table, center_dim, has_padding)


def nearest(
    x: Tensor, y: Tensor, batch_x: Tensor | None = None, batch_y: Tensor | None = None
) -> Tensor:
    """Return the index ``[N]`` of the nearest of ``y [M, D]`` for each of ``x [N, D]``."""
    direct = get_direct_backend(y)
    if direct and (indices := direct.find_nearest(y, x, batch_y, batch_x)) is not None:
        return indices
    x, y = validate_points(x, "x"), validate_points(y, "y")
    return find_nearest(x, y, *make_paired_ptrs(x, y, batch_x, batch_y, None))[0]


def find_nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor, both: bool = False
) -> tuple[Tensor, Tensor]:
    """:func:`nearest` for host offsets ``ptr_x`` and ``ptr_y``, without synchronization.

    Returns the indices ``[N]`` into ``y`` and, if ``both``, the reverse indices ``[M]`` into ``x``.
    """
    x, y = x.detach(), y.detach()
    rounded_y, rounded_x = recenter_to_float32(y, ptr_y, x, ptr_x)
    y_indices, x_indices = kernels.nearest(rounded_y, rounded_x, ptr_y, ptr_x, both)
    refine_neighbors(y_indices.unsqueeze(1), y, x, rounded_x, ptr_y, ptr_x)
    refine_neighbors(x_indices.unsqueeze(1), x, y, rounded_y, ptr_x, ptr_y)
    return y_indices, x_indices


def dense_knn_graph(points: Tensor, centres: Tensor, k: int) -> Tensor:
    """Return edges ``[2, E]`` to ``centres [B, M, D]`` from their nearest ``points [B, N, D]``.

    Indices refer to the flattened clouds. The call does not synchronize with the device.
    """
    _check_k(k)
    if (
        points.dim() != 3
        or centres.dim() != 3
        or points.shape[::2] != centres.shape[::2]
        or points.size(1) == 0
    ):
        raise InputError(
            "points and centres must have shapes [B, N, D] and [B, M, D] with N > 0, "
            f"not {list(points.shape)} and {list(centres.shape)}"
        )
    ptrs = make_uniform_ptr(*points.shape[:2]), make_uniform_ptr(*centres.shape[:2])
    x, y = points.detach().flatten(0, 1), centres.detach().flatten(0, 1)
    return table_to_edges(find_knn(x, y, *ptrs, min(k, points.size(1))), center_dim=1)
