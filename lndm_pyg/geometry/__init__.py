"""Frames, boxes, rotations, normals and triangles."""

from lndm_pyg.geometry.axes import estimate_axes, orient_axes
from lndm_pyg.geometry.box import Box
from lndm_pyg.geometry.carving import SurfaceLabels, label_mesh
from lndm_pyg.geometry.frame import Frame, normalize_to_unit_sphere
from lndm_pyg.geometry.hull import DepthHull
from lndm_pyg.geometry.neighborhoods import (
    assign_voxels,
    average_voxels,
    compute_distances,
    compute_local_spacing,
    compute_spacing,
    label_components,
    split_by_label,
)
from lndm_pyg.geometry.normals import estimate_normals
from lndm_pyg.geometry.outliers import find_inliers, find_padding
from lndm_pyg.geometry.points import (
    compute_diagonal,
    find_neighbors,
    sample_farthest,
    sample_indices,
    subsample_points,
)
from lndm_pyg.geometry.rasterization import rasterize_triangles
from lndm_pyg.geometry.rotations import (
    Direction,
    UpSetting,
    format_direction,
    get_z_up_rotation,
    make_z_rotation,
    parse_direction,
    parse_vector,
    sample_direction,
)
from lndm_pyg.geometry.triangles import (
    sample_oriented_points,
    sample_surface,
    triangulate_neighborhoods,
)

__all__ = [
    "Box",
    "DepthHull",
    "Direction",
    "Frame",
    "SurfaceLabels",
    "UpSetting",
    "assign_voxels",
    "average_voxels",
    "compute_diagonal",
    "compute_distances",
    "compute_local_spacing",
    "compute_spacing",
    "estimate_axes",
    "estimate_normals",
    "find_inliers",
    "find_neighbors",
    "find_padding",
    "format_direction",
    "get_z_up_rotation",
    "label_components",
    "label_mesh",
    "make_z_rotation",
    "normalize_to_unit_sphere",
    "orient_axes",
    "parse_direction",
    "parse_vector",
    "rasterize_triangles",
    "sample_direction",
    "sample_farthest",
    "sample_indices",
    "sample_oriented_points",
    "sample_surface",
    "split_by_label",
    "subsample_points",
    "triangulate_neighborhoods",
]
