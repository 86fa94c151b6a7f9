"""16-bit depth images, and their instance masks, through Pillow."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lndm_pyg.errors import InputError
from lndm_pyg.files import wrap_read_errors
from lndm_pyg.io.cloud import Cloud
from lndm_pyg.io.fields import INSTANCE_FIELD

DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".pgm")
_MAX_PIXELS = 50_000_000
_INVALID_DEPTHS = (0, 65_535)  # Sensors write either where they have no measurement.


class DepthOptions(NamedTuple):
    """The arguments of :func:`read_depth_image`."""

    intrinsics: Any
    depth_scale: float = 0.001
    mask: Path | None = None


def _read_pixels(path: Path) -> tuple[np.ndarray, str]:
    from PIL import Image

    with Image.open(path, formats=["PNG", "TIFF", "PPM"]) as image:
        if image.width * image.height > _MAX_PIXELS:
            raise InputError(
                f"has {image.width} x {image.height} pixels, above the limit of {_MAX_PIXELS:,}"
            )
        return np.asarray(image), image.mode


def _parse_intrinsics(intrinsics: Any) -> np.ndarray:
    cells = intrinsics.split(",") if isinstance(intrinsics, str) else intrinsics
    try:
        values = np.array(cells, float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != (4,) or not np.isfinite(values).all() or values[:2].min() <= 0:
        raise InputError(
            f"intrinsics must be FX,FY,CX,CY in pixels, with FX and FY above 0, not {intrinsics!r}"
        )
    return values


def _read_mask(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """Return an instance id per pixel, with -1 for the background, which is 0 or black."""
    with wrap_read_errors(path, "image"):
        pixels, mode = _read_pixels(path)
        if pixels.shape[:2] != shape:
            sizes = (f"{width} x {height}" for height, width in (pixels.shape[:2], shape))
            raise InputError("has {} pixels, but the depth image has {}".format(*sizes))
        if mode in ("RGB", "RGBA"):
            pixels = pixels[..., :3].astype(np.int32) @ [2**16, 2**8, 1]
        if pixels.ndim != 2 or pixels.dtype.kind not in "biu":
            raise InputError(f"must have an integer or a color per pixel, not the mode {mode}")
        return np.where(pixels == 0, np.int32(-1), pixels.astype(np.int32))


def read_depth_image(
    path: str | Path, intrinsics: Any, depth_scale: float = 0.001, mask: str | Path | None = None
) -> Cloud:
    """Back-project a depth image to the camera's frame: x right, y down, z ahead.

    Args:
        intrinsics: The pinhole camera's ``fx, fy, cx, cy``, in pixels.
        depth_scale: The length of one depth unit. The default turns millimeters into meters.
        mask: An image of the same size with a value per object. It gives the field ``instance_id``.
    """
    fx, fy, cx, cy = _parse_intrinsics(intrinsics)
    if not 0 < depth_scale < math.inf:
        raise InputError(f"depth_scale must be above 0, not {depth_scale}")
    with wrap_read_errors(path, "image"):
        depths, mode = _read_pixels(Path(path))
        if not mode.startswith("I"):
            kind = (
                "a color image" if depths.ndim == 3 or mode == "P" else f"{8 * depths.itemsize}-bit"
            )
            raise InputError(
                f"is {kind} (mode {mode}); a depth image has one channel of 16-bit integers"
            )
        height, width = depths.shape
        if not (0 <= cx <= width and 0 <= cy <= height):
            raise InputError(f"has {width} x {height} pixels, so CX,CY cannot be {cx:g},{cy:g}")
        rows, columns = np.nonzero((depths > _INVALID_DEPTHS[0]) & (depths != _INVALID_DEPTHS[1]))
        if len(rows) == 0:
            raise InputError("has no pixel with a measured depth")
    z = depths[rows, columns] * depth_scale
    pos = np.stack([(columns - cx) / fx * z, (rows - cy) / fy * z, z], 1).astype(np.float32)
    fields = (
        {}
        if mask is None
        else {INSTANCE_FIELD: _read_mask(Path(mask), depths.shape)[rows, columns]}
    )
    return Cloud(pos.astype(np.float64), fields, up="-y", sensor_position=np.zeros(3))
