"""Atomic file writes, text decoding, and conversion of read errors."""

import csv
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from lndm_pyg.errors import InputError, prefix_errors

TEMPORARY_SUFFIX = ".unfinished"


def get_real_path(path: str | Path) -> Path:
    """Resolve ``path``. Unlike ``Path.resolve``, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))


@contextmanager
def write_atomically(path: str | Path, durable: bool = False) -> Iterator[Path]:
    """Yield a unique temporary path that replaces ``path`` if the block does not raise.

    An existing file keeps its mode, and a link keeps pointing to it.

    Args:
        durable: Call fsync, so that the old or the new file survives a power failure.
    """
    target = get_real_path(path)
    temporary_path = target.with_name(
        f".{target.name[:48]}.{secrets.token_hex(8)}{TEMPORARY_SUFFIX}"
    )
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            is_replacement = target.exists()
            temporary_path.touch(0o600 if is_replacement else 0o666, exist_ok=False)
            yield temporary_path
            if durable:
                with temporary_path.open("rb+") as file:
                    os.fsync(file.fileno())
            if is_replacement:
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except (OSError, RuntimeError) as error:  # torch and lazrs report a full disk as RuntimeError.
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:200]
        raise InputError(f"{path}: cannot be written: {cause}") from error


def open_text(path: str | Path) -> TextIO:
    """Open UTF-8, UTF-16 or UTF-32 text. Other bytes become surrogates, which writers restore."""
    with Path(path).open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    return Path(path).open(encoding=encoding, errors="surrogateescape")


def read_text(path: str | Path) -> str:
    with open_text(path) as file:
        return file.read()


def write_text(path: str | Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, "utf-8", "backslashreplace", newline="")


def escape_csv_formula(value: Any) -> Any:
    """Prefix text that a spreadsheet would evaluate as a formula with an apostrophe."""
    if not isinstance(value, str) or re.fullmatch(r"[+-][\d.]+", value):
        return value
    return f"'{value}" if value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else value


def write_csv_rows(path: str | Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write ``rows`` as CSV, with a column for each key of any row."""
    keys = list(dict.fromkeys(key for row in rows for key in row))
    values = ([escape_csv_formula(row.get(key, "")) for key in keys] for row in rows)
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        csv.writer(file).writerows([keys, *values])


@contextmanager
def wrap_read_errors(path: str | Path, file_format: str) -> Iterator[None]:
    """Convert any exception from reading ``path`` to a one-line :class:`InputError`."""
    try:
        with prefix_errors(path):
            yield
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and not os.path.lexists(path):
            raise InputError(f"{path}: no such file") from error
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path}: not a readable {file_format} file: {cause}") from error
