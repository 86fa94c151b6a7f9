"""The contents of one view."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_rgb

from lndm_pyg.geometry import Direction, get_z_up_rotation, sample_indices

_LAYER_COLORS = {"input": "#1a9850", "completion": "#ff4500", "target": "#5b7c99"}
_MAX_LAYER_POINTS = 200_000
_NO_POINTS = np.empty((0, 3))


class Layer(NamedTuple):
    name: str
    points: np.ndarray  # [N, 3], with z up.
    colors: np.ndarray  # [N, 3] or [1, 3], in [0, 1].
    faces: np.ndarray | None = None  # [F, 3], if the points are a mesh's vertices.


class Panel(NamedTuple):
    """Clouds ``[N, 3]``: the input in green, generated points in orange-red, the target in gray.

    With ``faces [F, 3]``, the input is a mesh. ``input_colors [N, 3]`` replace its default color.
    """

    title: str
    input_points: np.ndarray = _NO_POINTS
    generated_points: np.ndarray = _NO_POINTS
    up: Direction = "z"
    target_points: np.ndarray = _NO_POINTS
    faces: np.ndarray | None = None
    input_colors: np.ndarray | None = None

    def iterate_layers(self) -> Iterator[Layer]:
        """Yield a subsample of each non-empty cloud."""
        for (name, color), points, colors, faces in zip(
            _LAYER_COLORS.items(),
            (self.input_points, self.generated_points, self.target_points),
            (self.input_colors, None, None),
            (self.faces, None, None),
            strict=True,
        ):
            if len(points):
                count = _MAX_LAYER_POINTS if faces is None else len(points)
                indices = sample_indices(len(points), count, np.random.default_rng(0))
                default_colors = np.array([to_rgb(color if faces is None else "#b9c2cc")])
                colors = default_colors if colors is None else colors[indices]
                yield Layer(name, points[indices] @ get_z_up_rotation(self.up), colors, faces)
