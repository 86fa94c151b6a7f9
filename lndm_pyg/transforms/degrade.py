"""Random changes to which points a sample has, and to their accuracy."""

import numpy as np
import torch
from torch_geometric.data import Data

from lndm_pyg.geometry import compute_diagonal, sample_direction, sample_indices
from lndm_pyg.ops import nearest
from lndm_pyg.transforms.attributes import get_up, replace_points, select_points, select_target
from lndm_pyg.transforms.random import RandomTransform

MIN_POINTS = 16


def _select_if_enough(data: Data, mask: np.ndarray) -> Data:
    return select_points(data, mask) if mask.sum() >= MIN_POINTS else data


class SampleFromTarget(RandomTransform):
    """Replace the input by ``num_points`` points of the target, with probability ``p``."""

    def __init__(self, p: float = 1.0, num_points: int = 2048) -> None:
        super().__init__(p)
        self.num_points = num_points

    def apply(self, data: Data, rng: np.random.Generator) -> Data:
        indices = sample_indices(len(data.target), self.num_points, rng)
        return replace_points(data, data.target[indices])


class SubsampleLabels(RandomTransform):
    """Keep at most ``target_points`` of the target and ``query_points`` occupancy queries."""

    def __init__(self, target_points: int | None, query_points: int | None = None) -> None:
        self.target_points, self.query_points = target_points, query_points

    def apply_randomly(self, data: Data, rng: np.random.Generator) -> Data:
        if self.target_points and self.target_points < len(data.target):
            select_target(data, sample_indices(len(data.target), self.target_points, rng))
        if self.query_points and "queries" in data:
            indices = sample_indices(len(data.queries), self.query_points, rng)
            data.queries, data.occupancy = data.queries[indices], data.occupancy[indices]
        return data


class RandomOcclusion(RandomTransform):
    """Remove up to 40% of the input behind a random plane, with probability ``p``."""

    def apply(self, data: Data, rng: np.random.Generator) -> Data:
        if len(data.pos) <= 2 * MIN_POINTS:
            return data
        order = np.argsort(data.pos.numpy() @ sample_direction(rng))
        return select_points(data, np.sort(order[: int(len(order) * rng.uniform(0.6, 1))]))


class RandomScanLines(RandomTransform):
    """Keep 3 to 16 horizontal lines of the input, as a LiDAR does, with probability ``p``."""

    def apply(self, data: Data, rng: np.random.Generator) -> Data:
        height = data.pos.numpy() @ get_up(data)
        phase = height / (np.ptp(height) or 1) * rng.uniform(3, 16) + rng.random()
        return _select_if_enough(data, phase % 1 < 0.2)


class RandomFloorCut(RandomTransform):
    """Remove the lowest 0 to 12% of the shape's height from the input, with probability ``p``."""

    def apply(self, data: Data, rng: np.random.Generator) -> Data:
        up = get_up(data)
        target_height = data.get("target", data.pos).numpy() @ up
        cut_height = target_height.min() + rng.uniform(0, 0.12) * np.ptp(target_height)
        return _select_if_enough(data, data.pos.numpy() @ up > cut_height)


class RandomUndersideCut(RandomTransform):
    """Remove the input points whose ``target_normal`` faces down, with probability ``p``."""

    def apply(self, data: Data, rng: np.random.Generator) -> Data:
        normals = data.target_normal[nearest(data.pos, data.target)].numpy()
        return _select_if_enough(data, normals @ get_up(data) > -0.6)


class RandomHoles(RandomTransform):
    """Cut up to five holes, with radii of 2 to 14% of the diagonal, with probability ``p``."""

    def apply(self, data: Data, rng: np.random.Generator) -> Data:
        centers = data.pos[rng.integers(len(data.pos), size=rng.binomial(5, 0.7))]
        radii = rng.uniform(0.02, 0.14, len(centers)) * float(compute_diagonal(data.pos))
        return _select_if_enough(
            data, (torch.cdist(data.pos, centers) >= torch.from_numpy(radii)).all(1).numpy()
        )


class RandomSubsample(RandomTransform):
    """Keep a log-uniform number of input points, with probability ``p``.

    Args:
        min_points: The lower bound of that number.
        max_points: Its upper bound. The default is the size of the input.
    """

    def __init__(
        self, p: float = 1.0, min_points: int = MIN_POINTS, max_points: int | None = None
    ) -> None:
        super().__init__(p)
        self.min_points, self.max_points = min_points, max_points

    def apply(self, data: Data, rng: np.random.Generator) -> Data:
        size = len(data.pos)
        if size <= self.min_points:
            return data
        count = self.min_points * ((self.max_points or size) / self.min_points) ** rng.random()
        return select_points(data, sample_indices(size, round(count), rng))


class RandomNoise(RandomTransform):
    """Add Gaussian noise to the input, with probability ``p``.

    Args:
        max_deviation: The upper bound of the standard deviation, as a fraction of the extent.
    """

    def __init__(self, p: float = 1.0, max_deviation: float = 0.01) -> None:
        super().__init__(p)
        self.max_deviation = max_deviation

    def apply(self, data: Data, rng: np.random.Generator) -> Data:
        extent = np.ptp(np.ascontiguousarray(data.pos.numpy().T), axis=1).max()
        noise = rng.normal(scale=self.max_deviation * extent * rng.random(), size=data.pos.shape)
        data.pos = data.pos + torch.from_numpy(noise).to(data.pos)
        return data


class RandomOutliers(RandomTransform):
    """Displace up to 1% of the input by about a tenth of its diagonal, with probability ``p``."""

    def apply(self, data: Data, rng: np.random.Generator) -> Data:
        is_outlier = rng.random((len(data.pos), 1)) < rng.uniform(0, 0.01)
        noise = rng.normal(scale=0.1 * float(compute_diagonal(data.pos)), size=data.pos.shape)
        data.pos = data.pos + torch.from_numpy(is_outlier * noise).to(data.pos)
        return data
