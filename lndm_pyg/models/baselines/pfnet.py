"""Huang et al., "PF-Net: Point Fractal Network for 3D Point Cloud Completion" (CVPR 2020)."""

from itertools import pairwise
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import Linear, ReLU, Sequential
from torch_geometric.data import Data

from lndm_pyg.models.base import CompletionNetwork, Prediction
from lndm_pyg.models.extractor import max_pool
from lndm_pyg.models.inputs import dense_input, split_points
from lndm_pyg.nn import make_shared_mlp
from lndm_pyg.settings import PositiveInt, Settings


class PFNetSettings(Settings):
    output_points: Annotated[PositiveInt, Field(multiple_of=128)] = 512
    scales: tuple[PositiveInt, PositiveInt, PositiveInt] = (2048, 1024, 512)


class _CombinedMLP(torch.nn.Module):
    """Point-wise layers. The maxima of all but the first ``skipped`` are concatenated."""

    def __init__(self, *widths: int, skipped: int) -> None:
        super().__init__()
        self.skipped = skipped
        self.layers = torch.nn.ModuleList(make_shared_mlp(*pair) for pair in pairwise((3, *widths)))

    def forward(self, x: Tensor) -> Tensor:
        pooled = []
        for depth, layer in enumerate(self.layers):
            x = layer(x)
            if depth >= self.skipped:
                pooled.append(max_pool(x))
        return torch.cat(pooled, dim=1)


class PFNet(CompletionNetwork):
    """The multi-resolution encoder and the point pyramid decoder."""

    legacy_settings: ClassVar[dict[str, Any]] = {"scales": [2048, 512, 256]}
    recipe_defaults: ClassVar[dict[str, Any]] = {"loss": {"adversarial": 0.05}}

    def __init__(self, settings: PFNetSettings | None = None) -> None:
        super().__init__()
        self.settings = settings = settings or PFNetSettings()
        self.branches = torch.nn.ModuleList(
            _CombinedMLP(64, 64, 128, 256, 512, 1024, skipped=2) for _ in settings.scales
        )
        self.fuse = make_shared_mlp(len(settings.scales), 1)
        self.trunk = torch.nn.ModuleList(Linear(*pair) for pair in pairwise((1920, 1024, 512, 256)))
        self.primary = Linear(256, 64 * 3)
        self.secondary = Sequential(
            Linear(512, 64 * 128), ReLU(), torch.nn.Unflatten(1, (64, 128)), Linear(128, 2 * 3)
        )
        self.detail = Sequential(
            Linear(1024, 128 * 512),
            ReLU(),
            torch.nn.Unflatten(1, (128, 512)),
            Linear(512, 512),
            ReLU(),
            Linear(512, 256),
            ReLU(),
            Linear(256, 3 * settings.output_points // 128),
        )

    def forward(self, data: Data) -> Prediction:
        pos = dense_input(data, max(self.settings.scales), self.training)
        codes = [
            branch(pos[:, :size])
            for size, branch in zip(self.settings.scales, self.branches, strict=True)
        ]
        vectors = [self.fuse(torch.stack(codes, dim=2)).squeeze(2)]
        for layer in self.trunk:
            vectors.append(layer(vectors[-1]).relu())
        primary = self.primary(vectors[3]).float().view(-1, 64, 3)
        secondary = split_points(primary, self.secondary(vectors[2]))
        return Prediction([primary, secondary, split_points(secondary, self.detail(vectors[1]))])

    def make_discriminator(self) -> torch.nn.Module:
        return Sequential(
            _CombinedMLP(64, 64, 128, 256, skipped=1),
            make_shared_mlp(448, 256, 128, 16),
            Linear(16, 1),
            torch.nn.Flatten(0),
        )
