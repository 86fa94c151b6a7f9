"""Decide which columns of a table are the coordinates, and reject coordinates in degrees."""

from collections.abc import Sequence

import numpy as np

from lndm_pyg.errors import InputError

XyzColumns = str | Sequence[str | int] | None
XYZ_COLUMNS_ADVICE = "select them with --xyz-columns, by name or by number, as in 2,3,4"
DEGREES_MESSAGE = "has longitudes and latitudes; project them to the unit of z first"
_MIN_MONOTONIC_ROWS = 8  # A shorter column may be sorted by chance.
_MIN_DEGREES_ASPECT_RATIO = 300


def resolve_xyz_columns(xyz_columns: str | Sequence[str | int], names: Sequence[str]) -> list[int]:
    """Convert three column names or 1-based numbers to indices into ``names``."""
    items = xyz_columns.split(",") if isinstance(xyz_columns, str) else xyz_columns
    choices = {str(index + 1): index for index in range(len(names))}
    choices |= {name.lower(): index for index, name in enumerate(names) if not name.isdecimal()}
    indices = [choices.get(str(item).strip().lower(), -1) for item in items]
    if len(indices) != 3 or len(set(indices) - {-1}) != 3:
        raise InputError(
            f"--xyz-columns must select three different columns of {', '.join(names)[:200]}, "
            f"not {xyz_columns!r}"
        )
    return indices


def _is_integer_valued(values: np.ndarray) -> bool:
    return np.array_equal(values, values.round(), equal_nan=True)


def _is_row_number(values: np.ndarray) -> bool:
    """Return whether ``values`` are increasing integers, most of them consecutive."""
    steps = np.diff(values.astype(np.float64))
    return (
        len(values) > 3
        and _is_integer_valued(values)
        and steps.min() >= 1
        and np.median(steps) == 1
    )


def _may_be_metadata(columns: Sequence[np.ndarray]) -> bool:
    """Return whether the first of more than three ``columns`` may be an id, an index or a time."""
    first = columns[0].astype(np.float64)
    steps, is_integer = np.diff(first), _is_integer_valued(first)
    if is_integer and not all(map(_is_integer_valued, columns[1:5])):
        return True
    if len(first) < _MIN_MONOTONIC_ROWS:
        return False
    if not is_integer:
        return bool((steps >= 0).all() and steps.any())
    is_dense_id = np.ptp(first) < 2 * len(first) and len(np.unique(first)) == len(first)
    is_grid_index = np.median(steps) == 1
    return bool((steps >= 0).all() or (steps <= 0).all() or is_dense_id or is_grid_index)


def find_unnamed_coordinates(columns: Sequence[np.ndarray]) -> range:
    """Return the indices of x, y and z among numeric ``columns`` without names.

    They are the first three, after a column of row numbers. If there are further columns, and the
    first could be an id, a grid index or a time, the table is rejected as ambiguous.
    """
    if len(columns) < 3:
        raise InputError(f"has {len(columns)} numeric columns, but x, y and z require three")
    start = int(len(columns) > 3 and _is_row_number(columns[0]))
    if len(columns) - start > 3 and _may_be_metadata(columns[start:]):
        raise InputError(
            f"has {len(columns)} numeric columns, and the first may be an id, an index or a time, "
            f"so the coordinates are ambiguous; {XYZ_COLUMNS_ADVICE}"
        )
    return range(start, start + 3)


def check_not_degrees(pos: np.ndarray) -> None:
    """Reject ``pos [N, 3]`` if x and y are valid angles, and their extent is tiny against z's."""
    sample = np.ascontiguousarray(pos[:: len(pos) // 4096 + 1].T)
    # The interquartile range, since one invalid height must not make a cloud look like degrees.
    (x_extent, y_extent, z_extent), magnitudes = (
        np.ptp(np.quantile(sample, [0.25, 0.75], axis=1), axis=0),
        np.abs(sample[:2]),
    )
    is_angle = magnitudes.max() <= 360 and magnitudes.max(1).min() <= 90
    horizontal_extent = _MIN_DEGREES_ASPECT_RATIO * max(x_extent, y_extent)
    is_off_origin = magnitudes.max() > horizontal_extent  # Unlike a thin pole along the z axis.
    if (
        is_angle
        and is_off_origin
        and 0 < horizontal_extent < max(z_extent, np.ptp(np.quantile(sample[2], [0.02, 0.98])))
    ):
        raise InputError(f"x and y look like degrees: it {DEGREES_MESSAGE}")
