"""The base class of random transforms."""

from collections.abc import Sequence

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform, Compose

from lndm_pyg.errors import InputError


def make_generator() -> np.random.Generator:
    """Return a NumPy generator seeded from torch's, so that ``torch.manual_seed`` controls it."""
    return np.random.default_rng(int(torch.randint(2**62, ())))


class RandomTransform(BaseTransform):
    """A transform that is applied with probability ``p``."""

    def __init__(self, p: float = 1.0) -> None:
        if not 0 <= p <= 1:
            raise InputError(f"p must be between 0 and 1, not {p}")
        self.p = p

    def forward(self, data: Data) -> Data:
        return self.apply_randomly(data, make_generator())

    def apply_randomly(self, data: Data, rng: np.random.Generator) -> Data:
        return self.apply(data, rng) if rng.random() < self.p else data

    def apply(self, data: Data, rng: np.random.Generator) -> Data:
        """Modify ``data`` in place, and return it."""
        raise NotImplementedError

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({arguments})"


class RandomCompose(Compose):
    """``Compose`` for random transforms. They share one generator, which is slow to create."""

    transforms: Sequence[RandomTransform]

    def forward(self, data: Data) -> Data:
        rng = make_generator()
        for transform in self.transforms:
            data = transform.apply_randomly(data, rng)
        return data
