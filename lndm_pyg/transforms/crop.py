"""Create a partial cloud by removing a region of a complete one."""

from collections.abc import Sequence
from itertools import product
from typing import Literal

import numpy as np
from torch_geometric.data import Data

from lndm_pyg.errors import InputError
from lndm_pyg.geometry import sample_direction
from lndm_pyg.transforms.attributes import replace_points, select_points, select_target
from lndm_pyg.transforms.random import RandomTransform

Viewpoints = Sequence[tuple[float, ...]]
PFNET_VIEWPOINTS: Viewpoints = ((1, 0, 0), (0, 0, 1), (1, 0, 1), (-1, 0, 0), (-1, 1, 0))
CUBE_CORNERS: Viewpoints = tuple(product((1, -1), repeat=3))


class Crop(RandomTransform):
    """Set ``pos`` to the complete cloud without the points nearest to a viewpoint.

    The complete cloud is ``target``, or ``pos`` if the sample has no target.

    Args:
        missing: The fraction to remove, or a range to sample it from.
        viewpoints: One is sampled from these, or from the unit sphere if ``None``.
        predict: With ``"gap"``, the removed points become the target.
    """

    def __init__(
        self,
        missing: float | tuple[float, float] = 0.25,
        viewpoints: Viewpoints | None = PFNET_VIEWPOINTS,
        predict: Literal["gap", "whole"] = "gap",
    ) -> None:
        self.missing = missing if isinstance(missing, tuple) else (missing, missing)
        if not 0 < self.missing[0] <= self.missing[1] < 1:
            raise InputError(f"missing must be between 0 and 1, not {missing}")
        self.viewpoints, self.predict = viewpoints, predict

    def apply_randomly(self, data: Data, rng: np.random.Generator) -> Data:
        if "target" in data:
            replace_points(data, data["target"])
        else:
            data["target"] = data.pos
        points = data["target"].numpy()
        if self.viewpoints is None:
            viewpoint = sample_direction(rng)
        else:
            viewpoint = np.array(self.viewpoints[int(rng.integers(len(self.viewpoints)))])
        count = min(max(round(rng.uniform(*self.missing) * len(points)), 1), len(points) - 1)
        # Squared distances, without the constant |viewpoint|^2.
        viewpoint = viewpoint.astype(points.dtype)
        distances = np.einsum("ij,ij->i", points, points) - 2 * points @ viewpoint
        is_removed = np.zeros(len(points), bool)
        is_removed[np.argpartition(distances, count)[:count]] = True
        if self.predict == "gap":
            select_target(data, np.flatnonzero(is_removed))
        return select_points(data, ~is_removed)
