"""Pictures and plots."""

from lndm_pyg.viz.comparison import save_comparison
from lndm_pyg.viz.display import check_picture_path, show_panels
from lndm_pyg.viz.panel import Panel
from lndm_pyg.viz.png import save_curves, save_png

__all__ = [
    "Panel",
    "check_picture_path",
    "save_comparison",
    "save_curves",
    "save_png",
    "show_panels",
]
