"""Render files: clouds with generated points in their own color, and meshes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from torch_geometric.data import Data

from lndm_pyg.completion.surroundings import Surroundings
from lndm_pyg.errors import InputError, prefix_errors
from lndm_pyg.geometry import Direction, get_z_up_rotation, make_z_rotation
from lndm_pyg.io import COLORS, GENERATED_FIELD, INSTANCE_FIELD, Cloud, get_color_scale, read_cloud

Coloring = Literal["generated", "confidence", "instance", "rgb"]
_MAX_FILES = 100
_MAX_DRAWN_FACES = 2_000_000  # A larger mesh is drawn as its vertices.
_BACKGROUND_COLOR, _OBJECT_COLOR = (0.8, 0.8, 0.8), (0.1, 0.6, 0.31)
_SIDE_VIEW_ANGLE = np.radians(175)


def _compute_colors(cloud: Cloud, coloring: Coloring) -> np.ndarray:
    """Return a color ``[N, 3]`` per point."""
    from matplotlib import colormaps

    if coloring == "rgb":
        if not (scale := get_color_scale(cloud.fields)):
            raise InputError("has no colors")
        return np.nan_to_num(np.stack([cloud.fields[name] for name in COLORS], 1) / scale).clip(
            0, 1
        )
    name = INSTANCE_FIELD if coloring == "instance" else coloring
    if name not in cloud.fields or cloud.fields[name].dtype.kind not in "iuf":
        raise InputError(f"has no numeric field {name!r} to color by")
    values = cloud.fields[name]
    if coloring == "confidence":
        return colormaps["viridis"](values.astype(float))[:, :3]
    palette = np.delete(colormaps["tab10"](range(10))[:, :3], 7, axis=0)  # Without its gray.
    colors = palette[np.unique(values, return_inverse=True)[1] % len(palette)]
    return np.where(values[:, None] < 0, _BACKGROUND_COLOR, colors)


def _make_side_view(view: Surroundings) -> np.ndarray:
    """Return a rotation to z up, in which the picture shows the sensor's side and a hidden one."""
    assert view.support is not None
    origin, rotation = view.support[0].numpy(), get_z_up_rotation(view.support[1].numpy())
    if view.sensor is None:
        return rotation
    x, y, _ = (view.sensor[0].numpy() - origin) @ rotation
    return rotation @ make_z_rotation(np.arctan2(y, x) + _SIDE_VIEW_ANGLE)


def show_result(
    path: Path,
    titles: tuple[str, str],
    pos: np.ndarray,
    generated: Data,
    up: Direction,
    view: Surroundings | None,
) -> None:
    """Draw a scan ``pos [N, 3]``, its completion, and its mesh if there is one.

    Args:
        view: The surroundings of a scene's largest object. The picture then shows its vicinity.
    """
    from lndm_pyg.viz import Panel, show_panels

    rotation, points, colors = np.eye(3), generated.pos.numpy(), None
    center, radius = np.zeros(3), np.inf

    def is_drawn(cloud: np.ndarray) -> np.ndarray:
        return np.linalg.norm(cloud - center, axis=1) <= radius

    if view is not None and view.support is not None:
        rotation, up, ids = _make_side_view(view), "z", generated.input_instance_id.numpy()
        counts = np.bincount(ids + 1)[1:]
        main_points = pos[np.isin(ids, np.flatnonzero(counts >= 0.2 * counts.max()))]
        center, radius = main_points.mean(0), 0.65 * np.linalg.norm(np.ptp(main_points, axis=0))
        colors = np.where(ids[is_drawn(pos), None] < 0, _BACKGROUND_COLOR, _OBJECT_COLOR)
        pos, points = pos[is_drawn(pos)], points[is_drawn(points)]
    before = Panel(titles[0], pos @ rotation, up=up, input_colors=colors)
    panels = [before, before._replace(title=titles[1], generated_points=points @ rotation)]
    if "mesh" in generated:
        mesh = Cloud(generated.mesh.pos.numpy(), faces=generated.mesh.face.T.numpy())
        mesh = mesh.select(is_drawn(mesh.pos))
        panels.append(Panel("mesh", mesh.pos @ rotation, up=up, faces=mesh.faces))
    show_panels(panels, path, shared_camera=True)


def show_files(
    paths: Sequence[Path],
    out: Path,
    up: Direction | None = None,
    xyz_columns: str | None = None,
    coloring: Coloring = "generated",
) -> None:
    """Write a PNG, or an interactive page, with a panel for each file."""
    from lndm_pyg.viz import Panel, show_panels

    if not 1 <= len(paths) <= _MAX_FILES:
        raise InputError(f"pass from 1 to {_MAX_FILES} files, not {len(paths)}")
    panels = []
    for path in paths:
        cloud = read_cloud(path, xyz_columns)
        with prefix_errors(path):
            colors = None if coloring == "generated" else _compute_colors(cloud, coloring)
        panel = Panel(
            path.name, cloud.pos, up=cloud.up or "z" if up is None else up, input_colors=colors
        )
        if (triangles := cloud.get_triangles()) is not None and len(triangles) <= _MAX_DRAWN_FACES:
            panel = panel._replace(faces=cloud.faces)
        elif colors is None and GENERATED_FIELD in cloud.fields:
            is_generated = cloud.fields[GENERATED_FIELD] != 0
            panel = panel._replace(
                input_points=cloud.pos[~is_generated], generated_points=cloud.pos[is_generated]
            )
        panels.append(panel)
    show_panels(panels, out)
