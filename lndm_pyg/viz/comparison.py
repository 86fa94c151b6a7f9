"""A figure for publication: a row per sample, and a column per method."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lndm_pyg.files import write_atomically
from lndm_pyg.viz.panel import Panel
from lndm_pyg.viz.splatting import render_panels

_PIXELS = 420
_PANEL_INCHES, _TITLE_INCHES = 1.4, 0.3


def save_comparison(
    paths: Sequence[Path], titles: Sequence[str], rows: Sequence[Sequence[Panel]]
) -> None:
    """Save in the format of each path. ``titles`` head the columns; panel titles are captions."""
    height = len(rows) * _PANEL_INCHES + _TITLE_INCHES
    figure = Figure((len(titles) * _PANEL_INCHES, height))
    axes = figure.add_axes(
        (0, 0, 1, 1 - _TITLE_INCHES / height), frameon=False, xticks=[], yticks=[]
    )
    image = np.vstack([np.hstack(render_panels(row, _PIXELS, margin=0.09)) for row in rows])
    axes.imshow(image, extent=(0, len(titles), len(rows), 0), interpolation="none", aspect="auto")
    style: dict[str, Any] = {"ha": "center", "va": "bottom", "parse_math": False, "family": "serif"}
    for column, title in enumerate(titles):
        text = title.encode(errors="replace").decode()
        axes.text(column + 0.5, -0.03, text, size=min(10, 160 / len(text)), **style)
        for row_index, row in enumerate(rows):
            axes.text(
                column + 0.5, row_index + 1, row[column].title, size=7.5, color="0.25", **style
            )
    for path in paths:
        with write_atomically(path) as temporary_path:
            figure.savefig(temporary_path, format=path.suffix[1:], dpi=_PIXELS / _PANEL_INCHES)
