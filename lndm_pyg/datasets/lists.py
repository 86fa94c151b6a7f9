"""Readers for split lists and directory listings."""

import json
from pathlib import Path
from typing import Any

from lndm_pyg.files import read_text, wrap_read_errors


def read_lines(path: Path) -> list[str]:
    """Read the unique non-blank lines, in order."""
    with wrap_read_errors(path, "list"):
        lines = (line.strip() for line in read_text(path).splitlines())
        return list(dict.fromkeys(filter(None, lines)))


def read_json(path: Path) -> Any:
    with wrap_read_errors(path, "JSON"):
        return json.loads(path.read_bytes())


def glob_non_hidden(directory: Path, pattern: str = "*") -> list[Path]:
    """Return the sorted matches of ``pattern``, without hidden files."""
    return sorted(path for path in directory.glob(pattern) if not path.name.startswith("."))
