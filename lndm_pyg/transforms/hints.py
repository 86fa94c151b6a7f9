"""Random transforms that add or remove a sample's optional inputs."""

import numpy as np
from torch_geometric.data import Data

from lndm_pyg.geometry import Box, Frame, get_z_up_rotation
from lndm_pyg.transforms.attributes import get_up, set_up
from lndm_pyg.transforms.random import RandomTransform


class RandomBox(RandomTransform):
    """Set ``box_corners`` to the target's upright box, with label noise, with probability ``p``.

    Args:
        aligned: The target's heading is aligned with the axes, so it is not estimated.
    """

    def __init__(self, p: float = 1.0, aligned: bool = False) -> None:
        super().__init__(p)
        self.aligned = aligned

    def apply(self, data: Data, rng: np.random.Generator) -> Data:
        if self.aligned:
            frame = Frame(np.zeros(3), get_z_up_rotation(get_up(data)), 1.0)
        else:
            frame = Frame.from_scan(data.target[:1024], get_up(data))
        coordinates = frame.world_to_local(data.target).T.contiguous().numpy()
        low, high = coordinates.min(1), coordinates.max(1)
        size = np.maximum(high - low, 1e-3 * (high - low).max())
        shift, growth = rng.uniform(-0.02, 0.02, 3), rng.uniform(0.99, 1.07, 3)
        box = Box.upright((low + high) / 2 + shift * size, growth * size, 0)
        data.box_corners = frame.local_to_world(box.get_corners()).to(data.target)
        return data


class RandomHintDropout(RandomTransform):
    """Remove ``up`` and ``sensor_position``, each with probability ``p``, and perturb a kept
    ``up``.

    A sample with a box keeps ``up`` more often, since most boxes are upright.
    """

    def apply_randomly(self, data: Data, rng: np.random.Generator) -> Data:
        if "sensor_position" in data and rng.random() < self.p:
            del data["sensor_position"]
        if "up" in data:
            if rng.random() < (self.p / 3 if "box_corners" in data else self.p):
                del data["up"]
            else:
                set_up(data, get_up(data) + rng.normal(scale=0.03, size=3))
        return data
