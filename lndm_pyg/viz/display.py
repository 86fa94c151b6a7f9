"""Dispatch on the output suffix: PNG or HTML."""

from collections.abc import Sequence
from pathlib import Path

from lndm_pyg.errors import InputError
from lndm_pyg.viz.panel import Panel
from lndm_pyg.viz.png import save_png

_MAX_HTML_PANELS = 12  # Browsers allow about 16 WebGL views.
_PANELS_PER_ROW = 4


def check_picture_path(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".html"):
        raise InputError(f"{path}: a picture's name must end in .png or .html")


def show_panels(panels: Sequence[Panel], path: str | Path, shared_camera: bool = False) -> None:
    """Write a PNG, or an interactive page if ``path`` ends in .html."""
    check_picture_path(Path(path))
    if Path(path).suffix.lower() == ".png":
        rows = [
            panels[start : start + _PANELS_PER_ROW]
            for start in range(0, len(panels), _PANELS_PER_ROW)
        ]
        save_png(path, rows, shared_camera)
    elif len(panels) > _MAX_HTML_PANELS:
        raise InputError(
            f"{path}: a page shows at most {_MAX_HTML_PANELS} clouds; write a PNG instead"
        )
    else:
        from lndm_pyg.viz.html import save_html

        save_html(path, panels)
