from pathlib import Path
from typing import Literal

from lndm_pyg.cli.options import OutputPath, Vector


def show(
    files: list[Path],
    /,
    *,
    out: OutputPath = Path("clouds.html"),
    up: Vector = None,
    xyz_columns: str | None = None,
    color: Literal["generated", "confidence", "instance", "rgb"] = "generated",
) -> None:
    """Draw meshes and clouds: measured points in green, generated ones in orange-red.

    Args:
        files: Point cloud or mesh files.
        out: A .png, or an interactive .html page that works offline.
        up: The up direction: x, y, z, -x, -y, -z or X,Y,Z. Default: the format's own, else z.
        xyz_columns: The names or numbers of the coordinate columns in a table, as in 2,3,4.
        color: What the colors show instead. Confidence runs from purple at 0 to yellow at 1.
    """
    from lndm_pyg.completion import show_files

    show_files(files, out, up, xyz_columns, color)
    print(f"Wrote {out}")
