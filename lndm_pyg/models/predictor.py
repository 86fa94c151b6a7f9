"""A network together with its normalizer."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch_geometric.data import Batch, Data

from lndm_pyg.errors import NonFiniteError
from lndm_pyg.models.base import Prediction, wrap_network
from lndm_pyg.models.inputs import move_to_device
from lndm_pyg.transforms import Normalizer

_FIELDS_ATTRIBUTE = "_lndm_predictor_fields"


@dataclass(frozen=True)
class Predictor:
    """Everything that a weights file stores.

    Args:
        network: A :class:`CompletionNetwork`, or any module from a ``Batch`` to ``[B, N, 3]``.
        normalizer: The transform that the network's training inputs went through.
        task: Whether the network predicts the whole shape, or only the gap.
        trained_shapes: The signatures of the shapes used in training, for datasets that have
            them. ``None`` for weights from before these were recorded.
    """

    network: torch.nn.Module
    normalizer: Normalizer
    task: Literal["whole", "gap"] = "whole"
    trained_shapes: frozenset[str] | None = frozenset()

    def __post_init__(self) -> None:
        """Record the other fields on the network, so that it can be passed on its own."""
        setattr(self.network, _FIELDS_ATTRIBUTE, (self.normalizer, self.task, self.trained_shapes))

    @classmethod
    def from_network(cls, network: torch.nn.Module) -> "Predictor":
        """Use the frame that ``network`` was trained or loaded with, and else the scan's own."""
        return cls(network, *getattr(network, _FIELDS_ATTRIBUTE, (Normalizer(),)))

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters(), torch.empty(0)).device

    def to(self, device: torch.device) -> "Predictor":
        """Return a predictor on ``device``. The network is copied if it has to move."""
        if self.device == device:
            return self
        return replace(self, network=copy.deepcopy(self.network).to(device))

    def predict(self, inputs: Sequence[Data], num_points: int | None = None) -> Prediction:
        """Run the network in eval mode on normalized ``inputs``."""
        # Users' scans may differ in their fields. Those that cannot be concatenated are left out.
        layouts = [
            {(key, getattr(value, "shape", ())[1:]) for key, value in data} for data in inputs
        ]
        excluded_keys = [key for key, _ in set.union(*layouts) - set.intersection(*layouts)]
        batch = move_to_device(
            Batch.from_data_list(inputs, exclude_keys=excluded_keys), self.device
        )
        training_modules = [module for module in self.network.modules() if module.training]
        if training_modules:
            self.network.eval()
        try:
            # Benchmarks score a network's raw output.
            remove_outliers = not self.normalizer.requires_alignment
            prediction = wrap_network(self.network).generate(batch, num_points, remove_outliers)
        finally:
            for module in training_modules:
                module.training = True
        if not prediction.points.isfinite().all():
            raise NonFiniteError("the network returned NaN or infinity")
        return prediction
