"""Xiang et al., "SnowflakeNet: Point Cloud Completion by Snowflake Point Deconvolution with
Skip-Transformer" (ICCV 2021)."""

import math
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import Linear, ModuleList, ReLU, Sequential
from torch_geometric.data import Batch, Data

from lndm_pyg.losses import LossSettings, compute_input_distance
from lndm_pyg.models.base import CompletionNetwork, Prediction, TrainingTask
from lndm_pyg.models.baselines.common import (
    SMALL_SCHEDULE,
    find_dense_neighbors,
    gather_neighbors,
    sample_dense,
)
from lndm_pyg.models.extractor import max_pool
from lndm_pyg.models.inputs import dense_input, split_points
from lndm_pyg.nn import PointNorm, PointwiseSequential
from lndm_pyg.settings import PositiveInt, Settings, merge_dicts


class SnowflakeSettings(Settings):
    output_points: PositiveInt = 16_384
    input_points: PositiveInt = 2048
    keep_input: bool = True  # False for a gap: the input then joins neither the seeds nor the loss.
    centers: tuple[PositiveInt, PositiveInt] = (512, 128)
    seeds: PositiveInt = 256
    width: Annotated[PositiveInt, Field(multiple_of=4)] = 128
    k: PositiveInt = 16

    @property
    def start_points(self) -> int:
        return 2 * self.seeds if self.keep_input else self.seeds

    @property
    def splits(self) -> tuple[int, int, int]:
        """Children per point at each stage: 1, 4 and 8 for the published size."""
        total = math.ceil(self.output_points / self.start_points)
        second = 2 ** ((total.bit_length() - 1) // 2)
        return 1, second, math.ceil(total / second)


def _make_mlp(a: int, hidden: int, b: int, has_norm: bool = False) -> Sequential:
    norm = [PointNorm(hidden)] if has_norm else []
    return PointwiseSequential(Linear(a, hidden), *norm, ReLU(True), Linear(hidden, b))


def _join(x: Tensor, *vectors: Tensor) -> Tensor:
    """Append ``vectors [B, C]`` to each row of ``x [B, N, C]``."""
    return torch.cat([x, *(vector.unsqueeze(1).expand(-1, x.size(1), -1) for vector in vectors)], 2)


class _Residual(torch.nn.Module):
    def __init__(self, a: int, hidden: int, b: int) -> None:
        super().__init__()
        self.mlp, self.shortcut = _make_mlp(a, hidden, b), Linear(a, b)

    def forward(self, x: Tensor) -> Tensor:
        return self.mlp(x) + self.shortcut(x)


class _VectorAttention(torch.nn.Module):
    """Attention with a weight per neighbor and channel. The averaged value is the center's."""

    def __init__(self, in_channels: int, out_channels: int, width: int, k: int) -> None:
        super().__init__()
        self.k = k
        self.query, self.key, self.value = (Linear(in_channels, width) for _ in range(3))
        self.position = _make_mlp(3, width, width, has_norm=True)
        self.weights = _make_mlp(width, 4 * width, width, has_norm=True)
        self.output = Linear(width, out_channels)

    def forward(self, pos: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        indices = find_dense_neighbors(pos, pos, self.k)
        embedding = self.position(pos.unsqueeze(2) - gather_neighbors(pos, indices))
        differences = self.query(query).unsqueeze(2) - gather_neighbors(self.key(key), indices)
        weights = self.weights(differences + embedding).softmax(2)
        return self.output((weights * (self.value(value).unsqueeze(2) + embedding)).sum(2))


class _EncoderBlock(torch.nn.Module):
    """Set abstraction onto the first ``count`` points, which are in FPS order, then attention."""

    def __init__(
        self, in_channels: int, channels: int, count: int, settings: SnowflakeSettings
    ) -> None:
        super().__init__()
        self.count, self.k, width = count, settings.k, settings.width // 2
        self.mlp = _make_mlp(3 + in_channels, channels // 2, channels)
        self.project = Linear(channels, width)
        self.attention = _VectorAttention(width, channels, width, settings.k)

    def forward(self, x: Tensor, pos: Tensor) -> tuple[Tensor, Tensor]:
        centers = pos[:, : self.count]
        indices = find_dense_neighbors(pos, centers, self.k)
        offsets = gather_neighbors(pos, indices) - centers.unsqueeze(2)
        edges = self.mlp(torch.cat([offsets, gather_neighbors(x, indices)], 3))
        x = max_pool(edges.flatten(0, 1)).unflatten(0, centers.shape[:2])
        projected = self.project(x)
        return x + self.attention(centers, projected, projected, projected), centers


class _SplittingStage(torch.nn.Module):
    def __init__(self, children: int, width: int, k: int) -> None:
        super().__init__()
        self.child_count, self.width = children, width
        self.points = _make_mlp(3, width // 2, width)
        self.query = _make_mlp(6 * width, 2 * width, width)
        self.value = _Residual(2 * width, width, width)
        self.attention = _VectorAttention(width, width, width // 2, k)
        self.split = Sequential(
            _make_mlp(width, width // 2, width // 4),
            Linear(width // 4, children * width, bias=False),
        )
        self.key, self.offsets = _Residual(2 * width, width, width), _make_mlp(width, width // 2, 3)

    def forward(self, pos: Tensor, code: Tensor, key: Tensor | None) -> tuple[Tensor, Tensor]:
        x = self.points(pos)
        query = self.query(_join(x, max_pool(x), code))
        key = query if key is None else key
        value = self.value(torch.cat([key, query], 2))
        x = value + self.attention(pos, query, key, value)
        children = self.split(x).view(len(x), -1, self.width)
        key = self.key(torch.cat([children, x.repeat_interleave(self.child_count, 1)], 2))
        return split_points(pos, self.offsets(key.relu()).tanh()), key


class SnowflakeNet(CompletionNetwork):
    """Seeds from a global code, then three splitting stages with skip-transformers."""

    published_epochs = 400
    recipe_defaults: ClassVar[dict[str, Any]] = {
        "batch_size": 32,
        "optimiser": {"schedule": "steps", "steps": [[n / 8, 0.5**n] for n in range(1, 8)]},
        "loss": {"squared": False, "stage_weights": "equal"},
    }
    size_presets: ClassVar[dict[str, Any]] = {
        "small": merge_dicts(
            SMALL_SCHEDULE,
            {
                "network": {
                    "input_points": 512,
                    "centers": [128, 32],
                    "seeds": 64,
                    "width": 64,
                    "k": 8,
                },
                "optimiser": {"rate": 0.003},
            },
        )
    }

    def __init__(self, settings: SnowflakeSettings | None = None) -> None:
        super().__init__()
        self.settings = settings = settings or SnowflakeSettings()
        width = settings.width
        self.encoder = ModuleList(
            _EncoderBlock(a, b, count, settings)
            for a, b, count in zip((3, width), (width, 2 * width), settings.centers, strict=True)
        )
        self.code = _make_mlp(3 + 2 * width, 4 * width, 4 * width)
        self.seeds = torch.nn.ConvTranspose1d(4 * width, width, settings.seeds)
        self.seed_features = Sequential(
            _Residual(5 * width, width, width), _Residual(width, width // 2, width)
        )
        self.seed_pos = Sequential(
            _Residual(5 * width, width, width), _make_mlp(width, width // 2, 3)
        )
        self.stages = ModuleList(
            _SplittingStage(count, width, settings.k) for count in settings.splits
        )

    @classmethod
    def get_task_settings(cls, task: TrainingTask) -> dict[str, Any]:
        return super().get_task_settings(task) | {"keep_input": not task.predicts_gap}

    def forward(self, data: Data) -> Prediction:
        settings = self.settings
        x = pos = scan = dense_input(data, settings.input_points, self.training)
        for block in self.encoder:
            x, pos = block(x, pos)
        code = max_pool(self.code(torch.cat([pos, x], 2)))
        # The transposed convolution of a single position is a matrix product, which is faster.
        x = (code @ self.seeds.weight.flatten(1)).unflatten(1, (-1, settings.seeds)).mT
        x = self.seed_features(_join(x + self.seeds.bias, code))
        pos = self.seed_pos(_join(x, code)).float()
        stages, key = [pos], None
        if settings.keep_input:
            pos = sample_dense(torch.cat([pos, scan], 1), settings.start_points)
        for stage in self.stages:
            pos, key = stage(pos, code, key)
            stages.append(pos)
        return Prediction(stages)

    def compute_loss(
        self, prediction: Prediction, batch: Batch, settings: LossSettings, progress: float
    ) -> Tensor:
        loss = super().compute_loss(prediction, batch, settings, progress)
        if not self.settings.keep_input:
            return loss
        return loss + compute_input_distance(prediction.points, batch, settings)
