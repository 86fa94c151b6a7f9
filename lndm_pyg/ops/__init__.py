"""Sampling, neighbor searches and neighbor pooling on ragged batches of clouds."""

from lndm_pyg.ops.backends import (
    find_triton_problem,
    get_backend_name,
    get_direct_backend,
    resolve_device,
)
from lndm_pyg.ops.clouds import (
    batch_to_ptr,
    check_finite,
    get_cloud_sizes,
    make_paired_ptrs,
    make_uniform_ptr,
    ptr_to_batch,
    validate_points,
)
from lndm_pyg.ops.exporting import ragged_fps, ragged_knn
from lndm_pyg.ops.interpolation import knn_interpolate
from lndm_pyg.ops.neighbors import dense_knn_graph, find_knn, find_nearest, knn, knn_graph, nearest
from lndm_pyg.ops.patching import patch_pyg
from lndm_pyg.ops.pooling import pool_neighbours
from lndm_pyg.ops.radius_search import radius, radius_graph
from lndm_pyg.ops.sampling import fps, resample

__all__ = [
    "batch_to_ptr",
    "check_finite",
    "dense_knn_graph",
    "find_knn",
    "find_nearest",
    "find_triton_problem",
    "fps",
    "get_backend_name",
    "get_cloud_sizes",
    "get_direct_backend",
    "knn",
    "knn_graph",
    "knn_interpolate",
    "make_paired_ptrs",
    "make_uniform_ptr",
    "nearest",
    "patch_pyg",
    "pool_neighbours",
    "ptr_to_batch",
    "radius",
    "radius_graph",
    "ragged_fps",
    "ragged_knn",
    "resample",
    "resolve_device",
    "validate_points",
]
