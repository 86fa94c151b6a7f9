"""Yuan et al., "PCN: Point Completion Network" (3DV 2018)."""

from typing import Any, ClassVar, Self

import torch
from pydantic import model_validator
from torch.nn import Linear, ReLU, Sequential
from torch_geometric.data import Data

from lndm_pyg.models.base import CompletionNetwork, Prediction
from lndm_pyg.models.extractor import max_pool
from lndm_pyg.models.inputs import dense_input, split_points
from lndm_pyg.nn import PointNorm, PointwiseSequential, make_shared_mlp
from lndm_pyg.settings import PositiveInt, Settings


class PCNSettings(Settings):
    output_points: PositiveInt = 16_384
    input_points: PositiveInt = 2048

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.output_points % self.grid**2:
            raise ValueError(f"output_points must be a multiple of {self.grid**2}")
        return self

    @property
    def grid(self) -> int:
        """The side of each folded patch. Small outputs would otherwise have too few patches."""
        return 4 if self.output_points > 4096 else 2


class PCN(CompletionNetwork):
    """Two stacked PointNets, a coarse cloud, and a grid folded around each coarse point.

    Where the paper concatenates a global vector to every point, its product is taken once per
    cloud.
    """

    recipe_defaults: ClassVar[dict[str, Any]] = {
        "loss": {"squared": False, "stage_weights": "equal"}
    }

    def __init__(self, settings: PCNSettings | None = None) -> None:
        super().__init__()
        self.settings = settings = settings or PCNSettings()
        self.first = Sequential(make_shared_mlp(3, 128), Linear(128, 256))
        self.second_local, self.second_global = Linear(256, 512), Linear(256, 512, bias=False)
        self.second = PointwiseSequential(PointNorm(512), ReLU(True), Linear(512, 1024))
        coarse = settings.output_points // settings.grid**2
        self.coarse = Sequential(
            Linear(1024, 1024), ReLU(), Linear(1024, 1024), ReLU(), Linear(1024, 3 * coarse)
        )
        self.fold_global, self.fold_point = Linear(1024, 512), Linear(3, 512, bias=False)
        self.fold_grid = Linear(2, 512, bias=False)
        self.fold = PointwiseSequential(
            PointNorm(512), ReLU(True), make_shared_mlp(512, 512), Linear(512, 3)
        )

    def forward(self, data: Data) -> Prediction:
        x = self.first(dense_input(data, self.settings.input_points, self.training))
        x = self.second_local(x) + self.second_global(max_pool(x)).unsqueeze(1)
        code = max_pool(self.second(x))
        coarse = self.coarse(code).float().unflatten(1, (-1, 3))
        line = torch.linspace(-0.05, 0.05, self.settings.grid, device=code.device)
        patches = self.fold_global(code).unsqueeze(1) + self.fold_point(coarse)
        x = patches.unsqueeze(2) + self.fold_grid(torch.cartesian_prod(line, line))
        return Prediction([coarse, split_points(coarse, self.fold(x))])
