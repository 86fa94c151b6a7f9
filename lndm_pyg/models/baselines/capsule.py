"""Zhao et al., "3D Point Capsule Networks" (CVPR 2019), trained from a scan to its target."""

from itertools import pairwise
from typing import Any, ClassVar, Self

import torch
from pydantic import model_validator
from torch import Tensor
from torch.nn import Conv1d, Linear, ReLU, Sequential
from torch_geometric.data import Data

from lndm_pyg.models.base import CompletionNetwork, Prediction, TrainingTask
from lndm_pyg.models.baselines.common import SMALL_SCHEDULE, sample_uniform
from lndm_pyg.models.extractor import max_pool
from lndm_pyg.models.inputs import dense_input
from lndm_pyg.nn import PointNorm, PointwiseSequential
from lndm_pyg.settings import PositiveInt, Settings, merge_dicts

_ROUTING_ROUNDS = 3


class CapsuleSettings(Settings):
    output_points: PositiveInt = 2048
    input_points: PositiveInt = 2048
    primary_capsules: PositiveInt = 1024
    primary_width: PositiveInt = 16
    capsules: PositiveInt = 64
    width: PositiveInt = 64

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.output_points % self.capsules:
            raise ValueError(f"output_points must be a multiple of {self.capsules}")
        return self


def _squash(vectors: Tensor) -> Tensor:
    """Rescale each length L to L² / (1 + L²)."""
    lengths = vectors.norm(dim=-1, keepdim=True)
    return vectors * lengths / (1 + lengths.square())


class CapsuleNet(CompletionNetwork):
    """Primary capsules, dynamic routing, and a small MLP per point of each capsule."""

    published_epochs = 300
    recipe_defaults: ClassVar[dict[str, Any]] = {
        "batch_size": 8,
        "optimiser": {"rate": 1e-4, "schedule": "steps", "steps": [[1 / 6, 0.1], [0.5, 0.01]]},
    }
    size_presets: ClassVar[dict[str, Any]] = {
        "small": merge_dicts(
            SMALL_SCHEDULE,
            {
                "network": {
                    "input_points": 512,
                    "primary_capsules": 128,
                    "primary_width": 8,
                    "capsules": 32,
                    "width": 32,
                },
                "optimiser": {"rate": 0.01},
            },
        )
    }

    def __init__(self, settings: CapsuleSettings | None = None) -> None:
        super().__init__()
        self.settings = settings = settings or CapsuleSettings()
        channels = settings.primary_capsules * settings.primary_width
        self.encoder = PointwiseSequential(
            *(Linear(3, 64), PointNorm(64), ReLU(True)),
            *(Linear(64, 128), PointNorm(128), ReLU(True)),
            *(Linear(128, channels), PointNorm(channels)),  # All branches in one product.
        )
        shape = (
            settings.primary_capsules,
            settings.primary_width,
            settings.capsules * settings.width,
        )
        self.vote_weights = torch.nn.Parameter(0.01 * torch.randn(shape))
        # The separate MLPs, as one grouped convolution.
        self.mlp_count = groups = settings.output_points // settings.capsules
        width, layers = settings.width + 2, []
        for a, b in pairwise((width, width, max(width // 2, 1), max(width // 4, 1), 3)):
            layers += [
                Conv1d(groups * a, groups * b, 1, groups=groups),
                PointNorm(groups * b),
                ReLU(),
            ]
        self.decoder = Sequential(*layers[:-2], torch.nn.Tanh())

    @classmethod
    def get_task_settings(cls, task: TrainingTask) -> dict[str, Any]:
        return {"output_points": min(super().get_task_settings(task)["output_points"], 2048)}

    def _route(self, primary: Tensor) -> Tensor:
        """Map ``[B, primary capsules, primary width]`` to ``[B, capsules, width]``."""
        votes = torch.einsum("bip,ipo->bio", primary, self.vote_weights)
        votes = votes.unflatten(2, (self.settings.capsules, -1)).transpose(1, 2).contiguous()
        logits = votes.new_zeros(votes.shape[:3])
        with torch.no_grad():
            for _ in range(_ROUTING_ROUNDS - 1):
                capsules = _squash(logits.softmax(1).unsqueeze(2) @ votes)
                logits = logits + (capsules @ votes.mT).squeeze(2)
        return _squash(logits.softmax(1).unsqueeze(2) @ votes).squeeze(2)

    def forward(self, data: Data) -> Prediction:
        settings = self.settings
        x = max_pool(self.encoder(dense_input(data, settings.input_points, self.training)))
        capsules = self._route(_squash(x.unflatten(1, (settings.primary_capsules, -1))))
        noise = sample_uniform((self.mlp_count, 2, settings.capsules), x, self.training)
        x = torch.cat([capsules.mT.unsqueeze(1).expand(-1, self.mlp_count, -1, -1), noise], 2)
        points = self.decoder(x.flatten(1, 2)).float().unflatten(1, (-1, 3))
        return Prediction([points.mT.flatten(1, 2)])
