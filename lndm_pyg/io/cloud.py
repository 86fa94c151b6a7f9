"""The data structure that every reader returns and every writer takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO

import numpy as np

from lndm_pyg.errors import InputError
from lndm_pyg.geometry import find_padding

MAX_POINTS = 100_000_000
MAX_FIELDS = 1024
_BLOCK_SIZE = 16_384  # Rows per block, which fits the CPU cache.


@dataclass(frozen=True)
class Cloud:
    """Points, with the other contents of their file."""

    pos: np.ndarray  # [N, 3], float64
    fields: dict[str, np.ndarray] = field(default_factory=dict)  # Each [N]: color, intensity...
    faces: np.ndarray | None = None  # [F, 3] indices into pos, for a mesh.
    up: str | None = None  # Where the format defines it.
    header: Any = None  # The format's own header, for writing that format again.
    skipped: int = 0  # Rows of the file whose coordinates were not finite.
    unread: tuple[str, ...] = ()  # The contents of the file that this object does not include.
    header_contents: tuple[str, ...] = ()  # What is lost in a format that cannot use ``header``.
    sensor_position: np.ndarray | None = None  # [3], where the file has it.

    def select(self, mask: np.ndarray) -> "Cloud":
        """Keep the points where ``mask [N]`` is true, and the faces between them."""
        faces = self.faces
        if faces is not None:
            faces = (np.cumsum(mask) - 1)[faces[mask[faces].all(1)]]
        fields = {name: values[mask] for name, values in self.fields.items()}
        return replace(self, pos=self.pos[mask], fields=fields, faces=faces)

    def drop_padding(self) -> "Cloud":
        """Remove the (0, 0, 0) rows of a point cloud, if there are at least two."""
        is_padding = find_padding(self.pos) if self.faces is None else None
        return self if is_padding is None else self.select(~is_padding)

    def get_triangles(self) -> np.ndarray | None:
        """Return the corners ``[F, 3, 3]``, or ``None`` if most points belong to no face."""
        if self.faces is None or 2 * np.count_nonzero(np.bincount(self.faces.ravel())) < len(
            self.pos
        ):
            return None
        return self.pos[self.faces]

    def get_columns(self) -> dict[str, np.ndarray]:
        """Return x, y, z and the fields."""
        return dict(zip("xyz", self.pos.T, strict=True)) | self.fields

    def get_record_dtype(self, columns: Mapping[str, np.ndarray]) -> np.dtype:
        """Return a little-endian row of ``columns``. Coordinates are float32 if that is exact."""
        coordinate_types = dict.fromkeys("xyz", "<f4") if fits_float32(self.pos) else {}
        types = {name: values.dtype.newbyteorder("<") for name, values in columns.items()}
        return np.dtype(list((types | coordinate_types).items()))


def fits_float32(pos: np.ndarray) -> bool:
    blocks = (pos[start : start + _BLOCK_SIZE] for start in range(0, len(pos), _BLOCK_SIZE))
    with np.errstate(over="ignore"):
        return all(np.array_equal(block.astype(np.float32), block) for block in blocks)


def _count_decimals(pos: np.ndarray) -> int | None:
    """Return the fewest decimals that hold ``pos`` up to float64's rounding, if at most 9 do."""
    for decimals in range(10):
        if all(np.allclose(part.round(decimals), part, 1e-15, 1e-12) for part in (pos[:64], pos)):
            return decimals
    return None


def has_float32_digits(pos: np.ndarray) -> bool:
    """Return whether float32 keeps every decimal of ``pos``, and resolves the points in between."""
    if np.abs(pos).max() * np.finfo(np.float32).eps > 1e-3 * np.ptp(pos, axis=0).max():
        return False
    decimals = _count_decimals(pos)
    return decimals is not None and np.array_equal(
        pos.astype(np.float32).astype(float).round(decimals), pos.round(decimals)
    )


def round_to_declared_float32(pos: np.ndarray) -> np.ndarray:
    """Round coordinates that a text file declares as float32, unless the text has more digits."""
    rounded = pos.astype(np.float32).astype(np.float64)
    is_finite = np.isfinite(pos).all(1)
    exact, approximate = pos[is_finite], rounded[is_finite]
    if (decimals := _count_decimals(exact)) is not None:
        return (
            rounded if np.array_equal(approximate.round(decimals), exact.round(decimals)) else pos
        )
    return (
        rounded if np.abs(approximate - exact).max() <= 1e-5 * np.ptp(exact, axis=0).max() else pos
    )


def check_point_limit(count: int) -> None:
    if count > MAX_POINTS:
        raise InputError(f"has {count:,} points, above the limit of {MAX_POINTS:,}")


def check_field_limit(count: int) -> None:
    if count > MAX_FIELDS:
        raise InputError(f"has {count:,} values per point, above the limit of {MAX_FIELDS:,}")


def check_point_count(actual_count: int, declared_count: int) -> None:
    if actual_count < declared_count:
        raise InputError(
            f"is truncated: its header declares {declared_count:,} points, "
            f"but it contains {actual_count:,}"
        )


def make_cloud_from_columns(columns: Mapping[str, np.ndarray], **attributes: Any) -> Cloud:
    """Take the columns named x, y and z, in any letter case, as the coordinates."""
    names = {name.lower(): name for name in reversed(list(columns))}
    if not {"x", "y", "z"} <= names.keys():
        raise InputError(f"has no x, y and z among its fields: {', '.join(columns)[:200]}")
    axes = [names[axis] for axis in "xyz"]
    pos = np.empty((len(columns[axes[0]]), 3))
    for start in range(0, len(pos), _BLOCK_SIZE):
        for axis, name in enumerate(axes):
            pos[start : start + _BLOCK_SIZE, axis] = columns[name][start : start + _BLOCK_SIZE]
    return Cloud(pos, {name: columns[name] for name in columns if name not in axes}, **attributes)


def split_components(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """Convert ``values [N]`` or ``[N, C]`` to fields ``[N]``, named ``name`` or ``name_<c>``."""
    if values.ndim == 1:
        return {name: values}
    return {f"{name}_{index}": part for index, part in enumerate(values.reshape(len(values), -1).T)}


def write_records(file: BinaryIO, columns: Mapping[str, np.ndarray], dtype: np.dtype) -> None:
    """Write ``columns`` as rows of ``dtype``, one block at a time."""
    for start in range(0, len(columns["x"]), _BLOCK_SIZE):
        block = np.empty(min(_BLOCK_SIZE, len(columns["x"]) - start), dtype)
        for name, values in columns.items():
            block[name] = values[start : start + _BLOCK_SIZE]
        file.write(block.view(np.uint8).data)
