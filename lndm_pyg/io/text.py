"""Text tables: XYZ, PTS, TXT and CSV."""

import csv
import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from lndm_pyg.errors import InputError
from lndm_pyg.files import escape_csv_formula, open_text
from lndm_pyg.io.cloud import (
    MAX_POINTS,
    Cloud,
    check_point_count,
    check_point_limit,
    make_cloud_from_columns,
)
from lndm_pyg.io.coordinates import (
    DEGREES_MESSAGE,
    XYZ_COLUMNS_ADVICE,
    XyzColumns,
    find_unnamed_coordinates,
    resolve_xyz_columns,
)
from lndm_pyg.io.fields import COLORS, get_numeric_columns
from lndm_pyg.io.text_layout import MAX_LINE_LENGTH, Layout, find_layout, is_comment, split_cells

_MIN_ROW_BYTES = len("0 0 0\n")
_SAMPLED_LINE_COUNT = 100
_CHUNK_SIZE = 1 << 22
_MISSING_VALUES = ("", "na", "n/a", "#n/a", "null", "none")
_LEADING_ZERO = re.compile(r"0(?<![\d.,eE]0)(?<![eE][+-]0)\d")
_GROUPED_INTEGER = re.compile(r"[+-]?(\d{1,3}|[1-9]\d{0,2}[.,]\d{3})")


def _iterate_chunks(path: Path) -> Iterator[str]:
    with open_text(path) as file:
        while chunk := file.read(_CHUNK_SIZE):
            yield chunk + file.readline(MAX_LINE_LENGTH)


def _iterate_rows(path: Path, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each data row, padded to the table's width."""
    width = len(layout.is_numeric)
    # Spreadsheets omit blank cells at the end of a row. Without a header, a short row is an error.
    min_width = width if layout.header is None or layout.separator == " " else 3
    open_quote = re.compile(f'{re.escape(layout.separator)}"[^"]*(""[^"]*)*$')
    with open_text(path) as file:
        for line_number, line in enumerate(
            islice(file, layout.first_row, None), layout.first_row + 1
        ):
            # A quoted cell may continue on the next lines.
            while (
                '"' in line
                and len(line) <= MAX_LINE_LENGTH
                and open_quote.search(line)
                and line.count('"') % 2
            ):
                line += next(file, '"')
            cells = [] if is_comment(line) else split_cells(line, layout.separator)
            is_count_line = (
                path.suffix.lower() == ".pts" and len(cells) == 1 and line.endswith("\n")
            )
            if not cells or cells == layout.header or is_count_line:
                continue
            if not min_width <= len(cells) <= width:
                raise InputError(f"line {line_number} has {len(cells)} values, not {width}")
            yield line_number, cells + [""] * (width - len(cells))


def _read_vectorized(path: Path, layout: Layout) -> list[np.ndarray] | None:
    """Parse with NumPy, or return ``None`` unless float64 represents every cell exactly."""
    has_fields = len(layout.is_numeric) > 3
    if not all(layout.is_numeric) or layout.decimal != ".":
        return None
    if has_fields and any(
        _LEADING_ZERO.search(chunk.replace(layout.separator, " "))
        for chunk in _iterate_chunks(path)
    ):
        return None
    separator = None if layout.separator == " " else layout.separator
    try:
        with open_text(path) as file:
            rows = np.loadtxt(
                file, delimiter=separator, skiprows=layout.first_row, ndmin=2, comments=None
            )
    except ValueError:
        return None
    # From here on, a float64 cannot resolve the nanoseconds of a Unix time.
    is_exact = not (has_fields and (np.abs(rows) >= 1e9).any())
    return list(rows.T) if is_exact and rows.shape[1] == len(layout.is_numeric) else None


def _parse_number(cell: str, decimal: str) -> float:
    if cell.lower() in _MISSING_VALUES:
        return np.nan
    if "_" in cell or (decimal == "," and "." in cell):
        raise ValueError(cell)
    return float(cell.replace(decimal, ".").replace("\N{MINUS SIGN}", "-"))


def _parse_field(cells: list[str], decimal: str) -> np.ndarray:
    """Convert a column to numbers if that loses neither digits nor leading zeros, else to text."""
    try:
        if not any(re.match(r"[+-]?0\d", cell) for cell in cells):
            if all(cell.lstrip("+-").isdecimal() for cell in cells):
                return np.array([int(cell) for cell in cells], np.int64)
            values = np.array([_parse_number(cell, decimal) for cell in cells])
            if all(
                len(cell) < 17 or _is_same_number(cell, value)
                for cell, value in zip(cells, values, strict=True)
            ):
                return values
    except (ValueError, OverflowError):
        pass
    return np.array(cells, object)


def _is_same_number(cell: str, value: float) -> bool:
    digits = re.sub(r"\D", "", re.split("[eE]", cell)[0]).strip("0")
    return not digits or f"{abs(value):.{len(digits) - 1}e}".replace(".", "").startswith(digits)


def _read_by_line(
    path: Path, layout: Layout, coordinate_indices: Sequence[int]
) -> list[np.ndarray]:
    """Parse any table. The columns at ``coordinate_indices`` must be numbers."""
    columns: list[Any] = [
        array("d") if index in coordinate_indices else [] for index in range(len(layout.is_numeric))
    ]
    for line_number, cells in _iterate_rows(path, layout):
        for cell, column in zip(cells, columns, strict=True):
            try:
                column.append(
                    cell if isinstance(column, list) else _parse_number(cell, layout.decimal)
                )
            except ValueError:
                raise InputError(
                    f"line {line_number}: {cell[:40]!r} is not a number with {layout.decimal!r} "
                    "as its decimal mark; write it without units or thousands separators"
                ) from None
    return [
        _parse_field(column, layout.decimal) if isinstance(column, list) else np.asarray(column)
        for column in columns
    ]


def _narrow_dtype(values: np.ndarray) -> np.ndarray:
    """Store whole numbers in a small integer type, so that colors and labels keep their kind."""
    for dtype in (np.uint8, np.uint16, np.int32) if values.dtype.kind in "fi" else ():
        if np.array_equal(values.astype(dtype), values):
            return values.astype(dtype)
    return np.ascontiguousarray(values)


def _check_no_thousands_separators(
    path: Path, layout: Layout, indices: Sequence[int], pos: np.ndarray
) -> None:
    """Reject coordinates such as ``1.227 809 707``, where the mark may group thousands."""
    is_integer = pos == pos.round()
    if (
        not (is_integer & (np.abs(pos) >= 10)).any()
        or is_integer.all()
        or np.abs(pos).max() >= 1000
    ):
        return
    example = None
    for line_number, cells in _iterate_rows(path, layout):
        for cell in filter(None, (cells[index] for index in indices)):
            if not _GROUPED_INTEGER.fullmatch(cell):
                return
            example = example or (f"line {line_number}: {cell!r}" if len(cell) > 4 else None)
    raise InputError(
        f"{example} is ambiguous; remove the thousands separators, "
        "or confirm decimal marks by passing --xyz-columns"
    )


def _name_unnamed_fields(
    columns: list[np.ndarray], names: list[str], start: int, is_pts: bool
) -> None:
    """Name the usual intensity and color columns, from index ``start`` on, in place."""
    field_count = len(columns) - start
    if is_pts and field_count in (1, 4):
        names[start] = "intensity"
    channels = [_narrow_dtype(values) for values in columns[-3:]]
    if (
        field_count in (3, 4)
        and all(values.dtype == np.uint8 for values in channels)
        and np.max(channels) > 1
    ):
        names[-3:] = COLORS


def read_table(path: Path, xyz_columns: XyzColumns) -> Cloud:
    with open_text(path) as file:
        layout = find_layout(
            list(islice(iter(lambda: file.readline(MAX_LINE_LENGTH + 1), ""), _SAMPLED_LINE_COUNT))
        )
    check_point_limit(layout.declared_count)
    if path.stat().st_size > _MIN_ROW_BYTES * MAX_POINTS:
        line_count = 0
        for chunk in _iterate_chunks(path):
            if (line_count := line_count + chunk.count("\n")) - layout.first_row > MAX_POINTS:
                raise InputError(f"has more lines than the limit of {MAX_POINTS:,} points")

    names = layout.get_names()
    numeric_indices = [index for index, flag in enumerate(layout.is_numeric) if flag]
    indices: Sequence[int] | None = None
    if xyz_columns is not None:
        indices = resolve_xyz_columns(
            xyz_columns, [*(layout.header or ()), *names[len(layout.header or ()) :]]
        )
    elif {"x", "y", "z"} <= {*names}:
        indices = [names.index(axis) for axis in "xyz"]
    elif any(name.lower().startswith(("lat", "lon")) for name in names):
        raise InputError(DEGREES_MESSAGE)
    columns = _read_vectorized(path, layout) or _read_by_line(
        path, layout, indices or numeric_indices[:4]
    )
    check_point_count(len(columns[0]), layout.declared_count)
    if indices is None:
        candidates = [index for index in numeric_indices if columns[index].dtype.kind != "O"]
        indices = [
            candidates[index]
            for index in find_unnamed_coordinates([columns[index] for index in candidates])
        ]
        has_other_numbers = indices[-1] != candidates[-1]
        if layout.header is not None and (has_other_numbers or {"x", "y", "z"} & {*names}):
            raise InputError(
                f"has the columns {', '.join(names)[:200]}; "
                f"name the coordinates x, y and z, or {XYZ_COLUMNS_ADVICE}"
            )
        _name_unnamed_fields(columns, names, indices[-1] + 1, path.suffix.lower() == ".pts")

    table = {axis: columns[index] for axis, index in zip("xyz", indices, strict=True)}
    for index, (name, values) in enumerate(zip(names, columns, strict=True)):
        if index not in indices and (values.dtype.kind != "f" or not np.isnan(values).all()):
            table[name + "_" * (name in table)] = _narrow_dtype(values)
    cloud = make_cloud_from_columns(table)
    if xyz_columns is None:
        _check_no_thousands_separators(path, layout, indices, cloud.pos)
    return cloud


def _write_table(path: Path, columns: list[np.ndarray], separator: str, header: list[str]) -> None:
    """Write the shortest text that reads back as the same number."""
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        if header:
            writer.writerow(map(escape_csv_formula, header))
        for start in range(0, len(columns[0]), 65_536):
            blocks = (values[start : start + 65_536] for values in columns)
            writer.writerows(zip(*map(_format_cells, blocks), strict=True))


def _format_cells(values: np.ndarray) -> list[Any]:
    if values.dtype.kind not in "USO":
        return (values * 1).tolist()
    cells = (values.astype(str) if values.dtype.kind == "S" else values).tolist()
    return [escape_csv_formula(cell) for cell in cells]


def write_csv(path: Path, cloud: Cloud) -> None:
    _write_table(path, [*cloud.pos.T, *cloud.fields.values()], ",", [*"xyz", *cloud.fields])


def write_txt(path: Path, cloud: Cloud) -> None:
    """Separate by spaces, or by tabs if a name or a value could contain spaces or be empty."""
    has_text = any(
        " " in name or values.dtype.kind in "USO" for name, values in cloud.fields.items()
    )
    _write_table(
        path,
        [*cloud.pos.T, *cloud.fields.values()],
        "\t" if has_text else " ",
        [*"xyz", *cloud.fields],
    )


def write_xyz(path: Path, cloud: Cloud) -> None:
    _write_table(path, list(get_numeric_columns(cloud).values()), " ", [])


def write_pts(path: Path, cloud: Cloud) -> None:
    """Write a count, then x, y, z, intensity, red, green and blue, where the cloud has them."""
    columns = get_numeric_columns(cloud)
    standard = [columns.pop(name) for name in (*"xyz", "intensity", *COLORS) if name in columns]
    _write_table(path, standard + list(columns.values()), " ", [str(len(cloud.pos))])
