"""The Numba backend. Tensors on other devices are copied to the host and back."""

import numpy as np
import torch
from torch import Tensor

from lndm_pyg.errors import InputError
from lndm_pyg.jit import parallel_for
from lndm_pyg.ops.clouds import get_cloud_sizes
from lndm_pyg.ops.cpu.arrays import SearchArrays, sample_farthest, search_nearest, search_neighbors
from lndm_pyg.ops.cpu.pool import group_by_center, pool_centers, scatter_gradients
from lndm_pyg.ops.cpu.simd import LANES
from lndm_pyg.ops.cpu.top_k import KNN


def _to_numpy(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


def _make_search_arrays(x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor) -> SearchArrays:
    is_same = x.is_set_to(y) and torch.equal(ptr_x, ptr_y)
    arrays = _to_numpy(x), _to_numpy(ptr_x)
    queries = arrays if is_same else (_to_numpy(y), _to_numpy(ptr_y))
    return SearchArrays(
        arrays[0], queries[0], arrays[1], queries[1], max(get_cloud_sizes(ptr_x), default=0)
    )


def fps(pos: Tensor, ptr: Tensor, starts: Tensor, out_ptr: Tensor, total: int) -> Tensor:
    indices = sample_farthest(*map(_to_numpy, (pos, ptr, starts, out_ptr)))
    return torch.from_numpy(indices).to(pos.device)


def knn(x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor, k: int) -> Tensor:
    return radius(x, y, ptr_x, ptr_y, k, KNN)


def radius(
    x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor, k: int, squared_radius: float
) -> Tensor:
    table = search_neighbors(_make_search_arrays(x, y, ptr_x, ptr_y), k, squared_radius)
    return torch.from_numpy(table).to(x.device, torch.long)


def nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor, both: bool
) -> tuple[Tensor, Tensor]:
    forward, reverse = search_nearest(_make_search_arrays(x, y, ptr_x, ptr_y), both)
    return torch.from_numpy(forward).to(x.device), torch.from_numpy(reverse).to(x.device)


def group_edges(
    source: Tensor, target: Tensor, num_sources: int, num_centers: int
) -> tuple[Tensor, Tensor]:
    ptr, neighbors = np.zeros(num_centers + 1, np.int64), np.empty(len(source), np.int32)
    if not group_by_center(_to_numpy(source), _to_numpy(target), num_sources, ptr, neighbors):
        raise InputError(
            f"edge_index points outside its {num_sources} source and {num_centers} target nodes"
        )
    return torch.from_numpy(ptr).to(source.device), torch.from_numpy(neighbors).to(source.device)


def _pad_channels(features: Tensor) -> Tensor:
    padding = -features.size(1) % LANES
    features = features.detach().cpu()
    return torch.nn.functional.pad(features, (0, padding)) if padding else features.contiguous()


def _unpad_channels(padded: Tensor, features: Tensor) -> Tensor:
    return padded[:, : features.size(1)].contiguous().to(features.device)


def pool(
    h_source: Tensor, h_center: Tensor, ptr: Tensor, neighbors: Tensor
) -> tuple[Tensor, Tensor]:
    source, center = _pad_channels(h_source), _pad_channels(h_center)
    max_values, mean = torch.empty_like(center), torch.empty_like(center)
    args = map(_to_numpy, (source, center, ptr, neighbors, max_values, mean))
    parallel_for(
        pool_centers, len(center), *args, estimated_nanoseconds=len(neighbors) * center.size(1) / 20
    )
    return _unpad_channels(max_values, h_center), _unpad_channels(mean, h_center)


def pool_backward(
    h_source: Tensor,
    h_center: Tensor,
    ptr: Tensor,
    neighbors: Tensor,
    max_values: Tensor,
    grad_max: Tensor,
    grad_mean: Tensor,
) -> Tensor:
    source, center, *pooled = map(
        _pad_channels, (h_source, h_center, max_values, grad_max, grad_mean)
    )
    grad = torch.empty_like(source)
    args = map(_to_numpy, (source, center, ptr, neighbors, *pooled, grad))
    cost = len(neighbors) * center.size(1) / 10
    parallel_for(
        scatter_gradients, len(source), *args, estimated_nanoseconds=cost, chunks_per_thread=1
    )
    return _unpad_channels(grad, h_source)
