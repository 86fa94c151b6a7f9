"""Make PyG's own point functions, layers and transforms call our kernels."""

from collections.abc import Iterator
from contextlib import ExitStack
from importlib import import_module
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from lndm_pyg.ops.clouds import ptr_to_batch
from lndm_pyg.ops.neighbors import knn, knn_graph, nearest
from lndm_pyg.ops.radius_search import radius, radius_graph
from lndm_pyg.ops.sampling import fps


def _get_batch(ptr: Tensor | None, pos: Tensor) -> Tensor | None:
    return None if ptr is None else ptr_to_batch(ptr, len(pos), pos.device)


def _assign_voxels(pos: Tensor, size: Tensor, start: Tensor | None, end: Tensor | None) -> Tensor:
    """Return the index ``[N]`` of each point's voxel. The first axis varies fastest."""
    pos = pos.view(len(pos), -1)
    start, end = pos.amin(0) if start is None else start, pos.amax(0) if end is None else end
    counts = ((end - start) / size).long() + 1
    strides = torch.cat([counts.new_ones(1), counts[:-1].cumprod(0)])
    return (((pos - start) / size).long() * strides).sum(1)


class _PygLibOperators:
    """The operators of pyg-lib that PyG 2.8 calls, which take offsets instead of batch vectors."""

    grid_cluster = staticmethod(_assign_voxels)

    @staticmethod
    def fps(x: Tensor, ptr: Tensor, ratio: float, random_start: bool) -> Tensor:
        return fps(x, _get_batch(ptr, x), ratio, random_start)

    @staticmethod
    def knn(x: Tensor, y: Tensor, ptr_x: Any, ptr_y: Any, k: int, cosine: bool, _: int) -> Tensor:
        batch_x = _get_batch(ptr_x, x)
        return _search_knn(
            x, y, k, batch_x, batch_x if ptr_y is ptr_x else _get_batch(ptr_y, y), cosine
        )

    @staticmethod
    def radius(
        x: Tensor, y: Tensor, ptr_x: Any, ptr_y: Any, r: float, count: int, _: int, no_loops: bool
    ) -> Tensor:
        if no_loops:  # Only radius_graph passes this, with y = x.
            return radius_graph(x, r, _get_batch(ptr_x, x), False, count, "target_to_source")
        return radius(x, y, r, _get_batch(ptr_x, x), _get_batch(ptr_y, y), count)

    @staticmethod
    def nearest(x: Tensor, y: Tensor, ptr_x: Any, ptr_y: Any) -> Tensor:
        return nearest(x, y, _get_batch(ptr_x, x), _get_batch(ptr_y, y))


def _search_knn(x: Tensor, y: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """PyG's layers expect no edges, not an error, for an empty ``x``."""
    return knn(x, y, *args, **kwargs) if len(x) else x.new_empty(2, 0, dtype=torch.long)


def _list_replacements() -> Iterator[tuple[Any, str, Any]]:
    """Yield (object, attribute, value). These are what PyG's functions look up when called, so
    names that were imported earlier are covered too.
    """
    flags = import_module("torch_geometric.typing")
    yield flags, "WITH_TORCH_CLUSTER", True  # Examples written for PyG 2.7 exit without it.
    if hasattr(flags, "WITH_KNN"):
        for name in ("fps", "knn", "radius", "nearest", "grid_cluster"):
            yield flags, f"WITH_{name.upper()}", True
            yield torch.ops.pyg, name, getattr(_PygLibOperators, name)
        return
    # PyG 2.7 calls torch-cluster.
    functions: dict[str, Any] = {
        function.__name__: function for function in (fps, knn_graph, nearest, radius, radius_graph)
    }
    functions |= {"knn": _search_knn, "grid_cluster": _assign_voxels}
    yield import_module("torch_geometric.nn.pool"), "torch_cluster", SimpleNamespace(**functions)
    for module, name in (
        ("conv.edge_conv", "knn"),
        ("conv.gravnet_conv", "knn"),
        ("conv.x_conv", "knn_graph"),
        ("pool.voxel_grid", "grid_cluster"),
    ):
        yield import_module(f"torch_geometric.nn.{module}"), name, functions[name]


def patch_pyg() -> ExitStack:
    """Route PyG's ``fps``, ``knn``, ``radius``, ``nearest`` and ``voxel_grid`` to our kernels.

    This covers everything built on them, in this process. Use the result as a context manager to
    restore PyG on exit.
    """
    patches = ExitStack()
    for target, name, value in _list_replacements():
        patches.enter_context(mock.patch.object(target, name, value, create=True))
    return patches
