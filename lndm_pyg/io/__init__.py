"""Point cloud and mesh files."""

from lndm_pyg.geometry import Box
from lndm_pyg.io.cloud import MAX_POINTS, Cloud, check_point_limit, fits_float32
from lndm_pyg.io.depth import DEPTH_SUFFIXES, DepthOptions, read_depth_image
from lndm_pyg.io.fields import (
    COLORS,
    GENERATED_FIELD,
    INSTANCE_FIELD,
    NORMAL_FIELDS,
    convert_colors,
    find_normal_fields,
    get_color_scale,
)
from lndm_pyg.io.formats import FORMATS, get_file_format, list_cloud_files, read_cloud, write_cloud
from lndm_pyg.io.kitti import read_kitti_boxes
from lndm_pyg.io.mesh_writing import check_mesh_path, write_mesh

__all__ = [
    "COLORS",
    "DEPTH_SUFFIXES",
    "FORMATS",
    "GENERATED_FIELD",
    "INSTANCE_FIELD",
    "MAX_POINTS",
    "NORMAL_FIELDS",
    "Box",
    "Cloud",
    "DepthOptions",
    "check_mesh_path",
    "check_point_limit",
    "convert_colors",
    "find_normal_fields",
    "fits_float32",
    "get_color_scale",
    "get_file_format",
    "list_cloud_files",
    "read_cloud",
    "read_depth_image",
    "read_kitti_boxes",
    "write_cloud",
    "write_mesh",
]
