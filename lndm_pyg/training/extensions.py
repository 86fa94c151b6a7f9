"""A user's own code in the training loop."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from torch import Tensor
from torch_geometric.data import Batch, Data

from lndm_pyg.config import Recipe
from lndm_pyg.datasets import SPLITS, CompletionDataset, adapt_dataset
from lndm_pyg.errors import InputError
from lndm_pyg.models import Prediction, Predictor

LossTerm = Callable[[Prediction, Batch], Tensor]


class TrainingEvent(NamedTuple):
    """What a callback receives, in each process."""

    name: Literal["step", "validation"]
    step: int
    progress: float  # The completed fraction of the run.
    values: Mapping[str, Any]  # After a step, its ``loss`` tensor. Else the row of metrics.csv.
    predictor: Predictor


@dataclass(frozen=True)
class Extensions:
    """The optional keyword arguments of :func:`train`, which documents them."""

    datasets: Mapping[str, Any] = field(default_factory=dict)
    transform: Callable[[Data], Data] | None = None
    loss_term: LossTerm | None = None
    callbacks: Sequence[Callable[[TrainingEvent], None]] = ()

    def open_dataset(self, recipe: Recipe, split: str) -> CompletionDataset:
        if not self.datasets:
            return recipe.open_dataset(split)
        # Mixing the user's splits with the recipe's could score shapes that were trained on.
        if (
            not isinstance(self.datasets, Mapping)
            or split not in self.datasets
            or not self.datasets.keys() <= set(SPLITS)
        ):
            raise InputError(
                f"datasets must map {', '.join(SPLITS)} to datasets, and include {split!r}"
            )
        return adapt_dataset(self.datasets[split], split, recipe.data)
