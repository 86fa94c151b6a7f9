"""Detect the separator, the decimal mark and the header of a text table, from its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from lndm_pyg.errors import InputError
from lndm_pyg.io.cloud import check_field_limit

MAX_LINE_LENGTH = 65_536
_SEPARATORS = (";", "\t", "|", " ", ",")  # The comma is last, since it may be a decimal mark.
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_GROUPED = re.compile(r"[+-]?\d{1,3}([.,'\s]\d{3})+([.,]\d+)?")
_ALIASES = {
    "easting": "x",
    "east": "x",
    "northing": "y",
    "north": "y",
    "elevation": "z",
    "height": "z",
}
_ALIASES |= {"r": "red", "g": "green", "b": "blue"} | {
    f"points:{index}": axis for index, axis in enumerate("xyz")
}
_STANDARD_NAMES = ("x", "y", "z", "red", "green", "blue", "alpha", "intensity")


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "//", "%"))


def split_cells(line: str, separator: str) -> list[str]:
    """A line's cells, without trailing blank ones or a trailing comment."""
    if len(line) > MAX_LINE_LENGTH:
        raise InputError(f"has a line longer than the limit of {MAX_LINE_LENGTH:,} characters")
    if '"' not in line:
        line = line.partition(" #")[0] if separator == " " else line
        cells = line.split(None if separator == " " else separator)
    else:
        line = line.replace("\t", " ").strip() if separator == " " else line.rstrip("\r\n")
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _looks_numeric(cell: str) -> bool:
    cell = cell.replace("\N{MINUS SIGN}", "-")
    return bool(_NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell))


def _count_numbers(cells: list[str]) -> int:
    return sum(map(_looks_numeric, cells))


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    first_row: int  # Lines before the data.
    is_numeric: list[bool]  # Per column.
    header: list[str] | None  # As written.
    declared_count: int  # From a count line, or 0.

    def get_names(self) -> list[str]:
        """Return a unique name per column, with one spelling for x, y, z and the colors."""
        names: list[str] = []
        explicit_names = {_normalize_name(cell) for cell in self.header or ()}
        for index, cell in enumerate(self.header or ()):
            normalized = _normalize_name(cell)
            if _ALIASES.get(normalized) not in explicit_names:
                normalized = _ALIASES.get(normalized, normalized)
            name = normalized if normalized in _STANDARD_NAMES else cell
            if name in names and name in ("x", "y", "z"):
                raise InputError(f"has two columns named {name}")
            names.append(f"column_{index + 1}" if name in names or not name else name)
        return names + [f"column_{index + 1}" for index in range(len(names), len(self.is_numeric))]


def _normalize_name(name: str) -> str:
    name = re.sub(r"\s*[(\[].*[)\]]$", "", name.lower())  # A unit.
    return re.sub(
        r"^(?:(?:pos|position|point|coord)[ _.]?)?([xyz])(?:[ _](?:[cm]?m|ft|coord\w*))?$",
        r"\1",
        name,
    )


def _find_header(lines: list[str], separator: str, width: int) -> list[str] | None:
    """The last line above the data that names x, y and z, or else that has a cell per column."""
    candidate = None
    for line in reversed(lines):
        text = line.lstrip("#/% ")
        if separator == " ":
            text = re.sub(r"\s+[(\[][^)\]]*[)\]]", "", text)
        cells = split_cells(text, separator)
        names_coordinates = {"x", "y", "z"} <= {
            _ALIASES.get(_normalize_name(cell), _normalize_name(cell)) for cell in cells
        }
        # Space-separated words may also be a title.
        is_prose = separator == " " or is_comment(line)
        if names_coordinates and (
            len(cells) == width or not is_prose or _normalize_name(cells[0]) == "x"
        ):
            return cells
        if len(cells) == width and not is_prose:
            candidate = candidate or cells
    return candidate


def find_layout(lines: list[str]) -> Layout:
    def parse_rows(separator: str) -> dict[int, list[str]]:
        split = {
            index: split_cells(line, separator)
            for index, line in enumerate(lines)
            if not is_comment(line)
        }
        return {index: cells for index, cells in split.items() if _count_numbers(cells) >= 3}

    if any("\0" in line for line in lines):
        raise InputError("is binary, not text")
    if lines and re.fullmatch(r"ply|C?N?OFF|# \.PCD.*", lines[0].strip()):
        raise InputError(
            f"starts with {lines[0].strip()[:10]!r}, so its suffix does not match its format"
        )
    rows_by_separator = {
        separator: parse_rows(separator)
        for separator in _SEPARATORS
        if separator == " " or separator in "".join(lines)
    }
    separator = max(rows_by_separator, key=lambda separator: len(rows_by_separator[separator]))
    rows = rows_by_separator[separator]
    if not rows:
        raise InputError("has no rows with three numbers for x, y and z")

    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    check_field_limit(width)
    columns = [
        [cells[index] for cells in rows.values() if index < len(cells) and cells[index]]
        for index in range(width)
    ]
    is_numeric = [2 * _count_numbers(column) >= max(len(column), 1) for column in columns]
    first_numeric = next(index for index in range(width) if is_numeric[index] and columns[index])

    def is_data(line: str) -> bool:
        """Accept a damaged first row too, so that it is reported instead of skipped as a title."""
        cells = [] if is_comment(line) else split_cells(line, separator)
        if cells == ["", *map(str, range(width - 1))]:
            return False  # The header that pandas writes for unnamed columns.
        has_row_shape = len(cells) == width and _count_numbers(cells) >= max(sum(is_numeric) - 1, 2)
        return has_row_shape or (
            _count_numbers(cells) >= 2
            and _count_numbers(cells[first_numeric : first_numeric + 1]) == 1
        )

    first_row = next((index for index, line in enumerate(lines) if is_data(line)), min(rows))
    preamble = [cells for line in lines[:first_row] if (cells := split_cells(line, separator))]
    counts = [int(cells[0]) for cells in preamble[-2:] if len(cells) == 1 and cells[0].isdecimal()]
    header = _find_header(lines[:first_row], separator, width)
    is_numeric += [False] * (len(header or ()) - width)
    cells = [cell for index in range(width) if is_numeric[index] for cell in columns[index]]
    decimal = (
        "," if any("," in cell and "." not in cell.rpartition(",")[2] for cell in cells) else "."
    )
    return Layout(separator, decimal, first_row, is_numeric, header, counts[-1] if counts else 0)
