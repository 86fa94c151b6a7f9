"""Samples as a pure function of an index and a seed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch_geometric.data import Data, Dataset

SeededIndex = tuple[int, int]  # A sample's index, and the seed of its random choices.


def derive_seed(*entropy: int) -> int:
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


@contextmanager
def fork_seeded_rng(seed: int) -> Iterator[None]:
    """Seed torch's CPU generator for the block, and restore its state afterwards."""
    state = torch.default_generator.get_state()
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        torch.default_generator.set_state(state)


@dataclass
class SeededDataset(torch.utils.data.Dataset[Data]):
    """Loads and transforms a sample under the seed in its :data:`SeededIndex`."""

    dataset: Dataset
    transforms: Sequence[Callable[[Data], Data]] = ()

    def __getitem__(self, seeded_index: SeededIndex) -> Data:
        index, seed = seeded_index
        with fork_seeded_rng(seed):
            data = self.dataset[index]
            for transform in self.transforms:
                data = transform(data)
        return data
