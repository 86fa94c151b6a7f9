"""Xie et al., "GRNet: Gridding Residual Network for Dense Point Cloud Completion" (ECCV 2020)."""

from itertools import pairwise
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from lndm_pyg.losses import LossSettings, compute_whole_target_loss
from lndm_pyg.models.base import CompletionNetwork, Prediction, TrainingTask
from lndm_pyg.models.baselines.common import SMALL_SCHEDULE, sample_uniform
from lndm_pyg.models.baselines.gridding import (
    grid_points,
    reverse_gridding,
    sample_cubic_features,
    sum_cell_corners,
)
from lndm_pyg.models.inputs import dense_input, get_ptr, split_points
from lndm_pyg.nn import PointNorm
from lndm_pyg.ops import ptr_to_batch
from lndm_pyg.settings import PositiveInt, Settings, merge_dicts

_CHILDREN = 8
_MIN_CELL_TOTAL = 1e-6


class GRNetSettings(Settings):
    output_points: Annotated[PositiveInt, Field(multiple_of=_CHILDREN)] = 16_384
    input_points: PositiveInt = 2048  # Input points that join the coarse candidates.
    keep_input: bool = True  # False for a gap, where they do not.
    resolution: Annotated[PositiveInt, Field(multiple_of=16)] = 64
    width: Annotated[PositiveInt, Field(multiple_of=2)] = 32
    hidden: PositiveInt = 2048


class GRNet(CompletionNetwork):
    """A 3D U-Net on the gridded input. Its occupied cells give coarse points, which then split."""

    published_epochs = 150
    recipe_defaults: ClassVar[dict[str, Any]] = {
        "batch_size": 32,
        "optimiser": {"rate": 1e-4, "schedule": "steps", "steps": [[1 / 3, 0.5]]},
    }
    size_presets: ClassVar[dict[str, Any]] = {
        "small": merge_dicts(
            SMALL_SCHEDULE,
            {
                "network": {"resolution": 32, "width": 8, "hidden": 256},
                "optimiser": {"rate": 0.003},
            },
        )
    }

    def __init__(self, settings: GRNetSettings | None = None) -> None:
        super().__init__()
        self.settings = settings = settings or GRNetSettings()
        widths = [1, *(settings.width * 2**level for level in range(4))]
        self.encoder = nn.ModuleList(
            nn.Sequential(
                nn.Conv3d(a, b, 4, padding=2), PointNorm(b), nn.LeakyReLU(0.2), nn.MaxPool3d(2)
            )
            for a, b in pairwise(widths)
        )
        size = widths[-1] * (settings.resolution // 16) ** 3
        self.bottleneck = nn.Sequential(
            nn.Linear(size, settings.hidden), nn.ReLU(), nn.Linear(settings.hidden, size), nn.ReLU()
        )
        self.decoder = nn.ModuleList(
            nn.Sequential(nn.ConvTranspose3d(a, b, 4, 2, 1, bias=False), PointNorm(b), nn.ReLU())
            for a, b in pairwise(widths[::-1])
        )
        channels = 8 * sum(widths[1:4])
        self.offsets = nn.Sequential(
            *(nn.Linear(channels, channels), nn.ReLU()),
            *(nn.Linear(channels, channels // 4), nn.ReLU()),
            *(nn.Linear(channels // 4, channels // 16), nn.ReLU()),
            nn.Linear(channels // 16, 3 * _CHILDREN),
        )

    @classmethod
    def get_task_settings(cls, task: TrainingTask) -> dict[str, Any]:
        return super().get_task_settings(task) | {"keep_input": not task.predicts_gap}

    def _sample_coarse(self, grid: Tensor, data: Data) -> Tensor:
        """Sample ``[B, output_points / 8, 3]`` among the occupied cells and the input's points."""
        is_valid = sum_cell_corners(grid.detach()) >= _MIN_CELL_TOTAL
        cell_count, count = is_valid.size(1), self.settings.output_points // _CHILDREN
        input_count = self.settings.input_points if self.settings.keep_input else 0
        is_valid = nn.functional.pad(is_valid, (0, input_count), value=True)
        scores = sample_uniform(is_valid.shape[1:], grid, self.training) + is_valid
        order = scores.topk(min(count, scores.size(1))).indices
        # With too few candidates, repeat them.
        positions = torch.arange(count, device=grid.device) % is_valid.sum(1, True).clamp(min=1)
        choices = order.gather(1, positions)
        points = reverse_gridding(grid, choices.clamp(max=cell_count - 1))
        if not input_count:
            return points
        indices = (choices - cell_count).unsqueeze(2).expand(-1, -1, 3)
        input_points = dense_input(data, input_count, self.training).gather(1, indices.clamp(min=0))
        return torch.where(indices < 0, points, input_points)

    def forward(self, data: Data) -> Prediction:
        ptr = get_ptr(data)
        batch = ptr_to_batch(ptr, len(data.pos), data.pos.device)
        skips = [grid_points(data.pos, batch, len(ptr) - 1, self.settings.resolution)]
        for block in self.encoder:
            skips.append(block(skips[-1]))
        x = skips.pop()
        grids = [x + self.bottleneck(x.flatten(1)).view_as(x)]
        for block in self.decoder:
            grids.append(block(grids[-1]) + skips.pop())
        coarse = self._sample_coarse(grids[-1], data)
        features = torch.cat([sample_cubic_features(grid, coarse) for grid in grids[1:4]], 2)
        return Prediction([coarse, split_points(coarse, self.offsets(features))])

    def compute_loss(
        self, prediction: Prediction, batch: Batch, settings: LossSettings, progress: float
    ) -> Tensor:
        return compute_whole_target_loss(prediction.stages, batch, settings)
