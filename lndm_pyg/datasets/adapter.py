"""A user's dataset, with the interface that training and evaluation use."""

import copy
import zlib
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data, Dataset

from lndm_pyg.datasets.base import CompletionDataset
from lndm_pyg.datasets.cache import compute_digest
from lndm_pyg.datasets.seeding import fork_seeded_rng
from lndm_pyg.datasets.settings import DataSettings
from lndm_pyg.errors import InputError
from lndm_pyg.transforms import set_up


class _DatasetAdapter(CompletionDataset):
    """Samples are named by index, and scored as one category. Their own fields are kept."""

    def __init__(self, samples: Any, split: str, settings: DataSettings) -> None:
        Dataset.__init__(self)
        self.samples, self.split, self.settings = samples, split, settings
        self.directory: Any = f"the {split} dataset"
        if len(samples) == 0:
            raise InputError(f"{self.directory}: is empty")
        self.categories, self.has_targets = ["all"], True
        self._names = [str(index) for index in range(len(samples))]
        self._labels, self._signatures = np.zeros(len(samples), int), [None] * len(samples)
        with fork_seeded_rng(0):
            first_target = self.get(0).target.numpy()
        self.content_digest = compute_digest([len(samples), zlib.crc32(first_target.tobytes())])

    def get(self, idx: int) -> Data:
        data = copy.copy(self.samples[idx])
        for key in ("pos", "target"):
            points = getattr(data, key, None) if isinstance(data, Data) else None
            if not isinstance(points, torch.Tensor) or points.shape[1:] != (3,) or len(points) == 0:
                raise InputError(
                    f"{self.directory}: sample {idx} must be a Data with {key} [points, 3]"
                )
            data[key] = points.float()
        return data if "up" in data else set_up(data, self.settings.up)


def adapt_dataset(samples: Any, split: str, settings: DataSettings) -> CompletionDataset:
    """Wrap any sequence of ``Data`` with ``pos`` and ``target``, unless it is one of ours."""
    return (
        samples
        if isinstance(samples, CompletionDataset)
        else _DatasetAdapter(samples, split, settings)
    )
