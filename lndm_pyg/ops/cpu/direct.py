"""Eager calls on float32 host tensors, without torch's dispatcher and its small tensor operations.

Input that is invalid, or needs a conversion, gives ``None``. The general path then handles it.
"""

from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor, float32, from_numpy

from lndm_pyg.ops.cpu.arrays import SearchArrays, sample_farthest, search_nearest, search_neighbors
from lndm_pyg.ops.cpu.batches import fill_ptr, write_edges
from lndm_pyg.ops.cpu.small import match_small_cloud, sample_small_cloud, search_small_cloud
from lndm_pyg.ops.cpu.top_k import KNN
from lndm_pyg.ops.kernels import iterate_table_widths
from lndm_pyg.ops.sampling import count_batch_samples, count_samples, sample_start_fractions

Batches = tuple[Any, Any, int | None]  # batch_x, batch_y and batch_size.

_INT64 = np.dtype(np.int64)
_FRACTION = torch.empty(1, dtype=torch.float64, device="cpu")  # Faster to refill than torch.rand.
_NO_INDICES = np.empty(0, _INT64)
# Up to this size, a single cloud takes one compiled call, since Python's overhead would dominate.
_MAX_SMALL_PAIRS = 2**16


def _get_array(tensor: Any, dtype: torch.dtype = torch.float32, ndim: int = 2) -> np.ndarray | None:
    if type(tensor) is not Tensor or tensor.dtype is not dtype or not tensor.is_cpu:
        return None
    array = (tensor.detach() if tensor.requires_grad else tensor).numpy()
    return np.ascontiguousarray(array) if array.ndim == ndim and array.size else None


def _make_ptr(points: np.ndarray, batch: Any, batch_size: int | None) -> tuple[np.ndarray, int]:
    """Return the offsets ``[B + 1]`` and the largest cloud size, which is -1 for invalid input."""
    cloud_indices, cloud_count = _NO_INDICES, 1
    if batch is not None:
        if (array := _get_array(batch, torch.int64, 1)) is None or len(array) != len(points):
            return _NO_INDICES, -1
        cloud_indices, cloud_count = array, array[-1] + 1 if batch_size is None else batch_size
        if not 0 < cloud_count <= len(points):
            return _NO_INDICES, -1
    ptr = np.empty(cloud_count + 1, np.int64)
    return ptr, fill_ptr(points, cloud_indices, ptr)


def _make_search_arrays(points: Any, queries: Any, batches: Batches) -> SearchArrays | None:
    x = _get_array(points)
    y = x if queries is points else _get_array(queries)
    if x is None or y is None:
        return None
    batch_x, batch_y, batch_size = batches
    ptr_x, size_x = ptr_y, size_y = _make_ptr(x, batch_x, batch_size)
    if y is not x or batch_y is not batch_x:
        ptr_y, size_y = _make_ptr(y, batch_y, batch_size)
    is_valid = min(size_x, size_y) > 0 and len(ptr_x) == len(ptr_y) and x.shape[1] == y.shape[1]
    return SearchArrays(x, y, ptr_x, ptr_y, size_x) if is_valid else None


def _describe_small_pair(x: Tensor, y: Any) -> tuple[int, int, int, int, int] | None:
    """Return the leading arguments of the kernels in :mod:`small`, if those apply."""
    if not (
        type(y) is Tensor
        and x.dtype is y.dtype is float32
        and x.is_cpu
        and y.is_cpu
        and x.ndim == y.ndim == 2
        and x.is_contiguous()
        and y.is_contiguous()
    ):
        return None
    (size_x, dims), (size_y, dims_y) = x.shape, y.shape
    if dims == dims_y > 0 and 0 < size_x * size_y <= _MAX_SMALL_PAIRS:
        return x.data_ptr(), size_x, y.data_ptr(), size_y, dims
    return None


def find_edges(
    x: Tensor,
    y: Any,
    batches: Batches,
    k: int,
    center_dim: int,
    drops_loops: bool,
    squared_radius: float = KNN,
) -> Tensor | None:
    """Return edges ``[2, E]`` to each ``y`` from its ``k`` nearest, or first within a radius."""
    if batches[0] is batches[1] is None and (pair := _describe_small_pair(x, y)):
        width = min(k, pair[1]) + drops_loops
        edges = np.empty(2 * width * pair[3] + 2, _INT64)
        size = search_small_cloud(*pair, width, squared_radius, center_dim, drops_loops, edges)
        return None if size < 0 else from_numpy(np.ndarray((2, size), _INT64, edges))
    if not (arrays := _make_search_arrays(x, y, batches)):
        return None
    max_width = min(k, arrays.max_size) + drops_loops
    for width in [max_width] if squared_radius == KNN else iterate_table_widths(max_width):
        table = search_neighbors(arrays, width, squared_radius)
        if width < max_width and table[:, -1].max() < 0:  # No row is full.
            break
    edges = np.empty(2 * table.size, _INT64)
    edges.resize((2, write_edges(table, center_dim, drops_loops, edges)), refcheck=False)
    return from_numpy(edges)


def find_nearest(x: Tensor, y: Any, batch_x: Any, batch_y: Any) -> Tensor | None:
    """Return the index ``[M]`` of the nearest of ``x`` for each ``y``."""
    if batch_x is batch_y is None and (pair := _describe_small_pair(x, y)):
        out = np.empty(pair[3], _INT64)
        return None if match_small_cloud(*pair, 0.0, out)[0] < 0 else from_numpy(out)
    arrays = _make_search_arrays(x, y, (batch_x, batch_y, None))
    if arrays is None or not np.diff(arrays.ptr_x).all():
        return None
    return from_numpy(search_nearest(arrays, False)[0])


def measure_small_pair(x: Tensor, y: Any, threshold: float) -> tuple[Any, Any] | None:
    """Return the results of :func:`match_small_cloud` from ``x`` to ``y``, and the reverse."""
    pair = _describe_small_pair(x, y)
    if not pair or pair[4] > 3 or x.requires_grad or y.requires_grad:
        return None
    address_x, size_x, address_y, size_y, dims = pair
    forward = match_small_cloud(address_y, size_y, address_x, size_x, dims, threshold, _NO_INDICES)
    return None if forward[0] < 0 else (forward, match_small_cloud(*pair, threshold, _NO_INDICES))


def find_farthest(
    x: Tensor,
    batch: Any,
    batch_size: int | None,
    ratio: float | Tensor,
    count: int | None,
    random_start: bool,
) -> Tensor | None:
    """Return the result of :func:`~lndm_pyg.ops.fps`."""
    if batch is None and (pair := _describe_small_pair(x, x)):
        address, size, _, _, dims = pair
        out = np.empty(count_samples(ratio, count, size), _INT64)
        start = int(_FRACTION.uniform_().item() * size) if random_start else 0
        return from_numpy(out) if sample_small_cloud(address, size, dims, start, out) else None
    if (points := _get_array(x)) is None:
        return None
    ptr, max_size = _make_ptr(points, batch, batch_size)
    if max_size < 0:
        return None
    starts, sizes = ptr[:-1], ptr[1:] - ptr[:-1]
    out_ptr = np.array([0, *accumulate(count_batch_samples(ratio, count, sizes.tolist()))])
    if random_start:
        starts = starts + (sample_start_fractions(len(sizes)).numpy() * sizes).astype(np.int64)
    return from_numpy(sample_farthest(points, ptr, starts, out_ptr))
