"""PNG pictures, through matplotlib. No window and no global state are involved."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from lndm_pyg.files import write_atomically
from lndm_pyg.viz.panel import Panel
from lndm_pyg.viz.splatting import render_panels


def _save_figure(figure: Figure, path: str | Path) -> None:
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format="png", dpi=100)


def save_png(path: str | Path, rows: Sequence[Sequence[Panel]], shared_camera: bool = True) -> None:
    """Draw a grid of panels. With ``shared_camera``, those of one row have the same scale."""
    columns = max(map(len, rows))
    pixels = 360 if len(rows) * columns > 3 else 640
    figure = Figure((columns * pixels / 100, len(rows) * pixels / 100))
    for row_index, row in enumerate(rows):
        groups = [row] if shared_camera else [[panel] for panel in row]
        images = [image for group in groups for image in render_panels(group, pixels)]
        for column_index, (panel, image) in enumerate(zip(row, images, strict=True)):
            figure.figimage(
                image, column_index * pixels, (len(rows) - 1 - row_index) * pixels, zorder=-1
            )
            text_position = (column_index + 0.03) / columns, 1 - (row_index + 0.02) / len(rows)
            figure.text(
                *text_position,
                panel.title.encode(errors="replace").decode(),
                va="top",
                parse_math=False,
            )
    _save_figure(figure, path)


def save_curves(path: str | Path, history: Sequence[dict[str, float]]) -> None:
    """Plot a run's losses and validation errors against its epochs."""
    titles = {
        "chamfer_loss": "Chamfer loss",
        "discriminator_loss": "Discriminator loss",
        "val_cd_l1": "Validation CD-L1 x 1000",
        "val_cd_l2": "Validation CD-L2 x 1000",
    }
    keys = [key for key in titles if any(row[key] > 0 for row in history)]
    figure = Figure((3.6 * len(keys), 3))
    figure.subplots_adjust(left=0.07, right=0.98, bottom=0.16, wspace=0.3)
    for axes, key in zip(figure.subplots(1, len(keys), squeeze=False)[0], keys, strict=True):
        axes.plot([row["epoch"] for row in history], [row[key] for row in history], marker=".")
        axes.set(title=titles[key], xlabel="epoch")
    _save_figure(figure, path)
