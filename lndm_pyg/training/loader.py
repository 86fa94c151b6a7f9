"""Batches as a pure function of the seed and the step, so that runs resume exactly."""

import signal
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Batch, Data

from lndm_pyg.config import Recipe
from lndm_pyg.datasets import CompletionDataset, SeededDataset, SeededIndex
from lndm_pyg.transforms import Augment, Normalizer, SubsampleLabels


def make_training_dataset(
    dataset: CompletionDataset,
    recipe: Recipe,
    normalizer: Normalizer,
    transform: Callable[[Data], Data] | None = None,
) -> SeededDataset:
    transforms = [] if transform is None else [transform]
    # For our own, call `forward`, since a new sample needs no defensive copy.
    if recipe.loss.target_points or recipe.loss.query_points:
        transforms.append(
            SubsampleLabels(recipe.loss.target_points, recipe.loss.query_points).forward
        )
    if any(dict(recipe.augment).values()):
        transforms.append(Augment(recipe.augment).forward)
    return SeededDataset(dataset, [*transforms, normalizer.normalize_sample])


@dataclass(frozen=True)
class ResumableBatchSampler:
    """Determines the samples of each step, and their seeds."""

    labels: np.ndarray  # [samples], the category indices
    batch_size: int
    seed: int
    balance: float

    @property
    def steps_per_epoch(self) -> int:
        return -(-len(self.labels) // self.batch_size)

    def get_batch_size(self, step: int) -> int:
        return min(
            self.batch_size, len(self.labels) - step % self.steps_per_epoch * self.batch_size
        )

    def _sample_epoch(self, epoch: int) -> np.ndarray:
        rng, size = np.random.default_rng((self.seed, epoch)), len(self.labels)
        if self.balance:
            weights = np.bincount(self.labels)[self.labels] ** -float(self.balance)
            sample_indices = rng.choice(size, size, p=weights / weights.sum())
        else:
            sample_indices = rng.permutation(size)
        return np.stack([sample_indices, rng.integers(2**32, size=size)], axis=1)

    def iterate_micro_batches(
        self, first_step: int, rank: int, world_size: int, accumulate: int
    ) -> Iterator[list[SeededIndex]]:
        """Yield ``accumulate`` micro-batches per step for the process ``rank``, indefinitely."""
        first_epoch, skipped_steps = divmod(first_step, self.steps_per_epoch)
        for epoch in count(first_epoch):
            seeded_indices = self._sample_epoch(epoch)
            for start in range(
                skipped_steps * self.batch_size, len(seeded_indices), self.batch_size
            ):
                batch = seeded_indices[start : start + self.batch_size]
                # Every process must take part in every step, even for a last batch of one sample.
                batch = np.resize(batch, (max(len(batch), world_size * accumulate), 2))
                for micro_batch in np.array_split(batch, world_size * accumulate)[rank::world_size]:
                    yield [(index, seed) for index, seed in micro_batch.tolist()]
            skipped_steps = 0


def collate_samples(samples: list[Data]) -> Batch:
    return Batch.from_data_list(samples, follow_batch=["target"])


def _ignore_stop_signals(worker_id: int) -> None:
    """Keep a worker alive while the trainer finishes its step and saves."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)


def load_batches(
    dataset: SeededDataset,
    micro_batches: Iterable[list[SeededIndex]],
    worker_count: int,
    pin_memory: bool,
) -> Generator[Any, None, None]:
    """Yield a ``Batch`` for each of ``micro_batches``. Closing the generator stops the workers."""
    loader = torch.utils.data.DataLoader(
        dataset,
        batch_sampler=micro_batches,
        collate_fn=collate_samples,
        num_workers=worker_count,
        pin_memory=pin_memory,
        worker_init_fn=_ignore_stop_signals,
        generator=torch.Generator(),
    )
    iterator: Any = iter(loader)
    try:
        yield from iterator
    finally:
        # A traceback keeps the iterator alive until exit, where its workers would ignore SIGTERM.
        if worker_count:
            iterator._shutdown_workers()
