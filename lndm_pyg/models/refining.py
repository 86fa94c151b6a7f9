"""The default model for training: a pyramid in which every stage receives the input's features."""

import math
from typing import Annotated, Any, ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn import GELU, LayerNorm, Linear, Sequential
from torch_geometric.data import Data

from lndm_pyg.models.attention import HEAD_CHANNELS, compute_attention
from lndm_pyg.models.base import CompletionNetwork, Prediction, TrainingTask
from lndm_pyg.models.decoding import (
    DISC_TERM_COUNT,
    UpsampleBlock,
    bound_disc_coefficients,
    sample_discs,
)
from lndm_pyg.models.extractor import Level, ScaleExtractor
from lndm_pyg.models.inputs import dense_input
from lndm_pyg.models.patch_filter import get_oversampled_count, remove_isolated_patches
from lndm_pyg.settings import PositiveInt, Settings, WrapScalar


class RefiningSettings(Settings):
    output_points: PositiveInt = 16_384  # In eval mode, unless num_points overrides it.
    training_points: PositiveInt = 4096  # The maximum in training, resampled at each step.
    input_points: PositiveInt = 512
    centers: PositiveInt = Field(default=64, alias="centres")  # Input points that become tokens.
    seeds: PositiveInt = 160
    keep_centers: bool = Field(default=True, alias="keep_centres")  # As seeds. False for a gap.
    # Children per point at each stage before the patches.
    splits: Annotated[tuple[PositiveInt, ...], WrapScalar, Field(min_length=1)] = (4,)
    width: Annotated[PositiveInt, Field(multiple_of=HEAD_CHANNELS)] = 128
    depth: PositiveInt = 2
    k: PositiveInt = 16

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if 4 * self.centers > self.input_points:
            raise ValueError(f"centres must be at most input_points / 4, not {self.centers}")
        return self


def _make_mlp(in_channels: int, hidden: int, out_channels: int) -> Sequential:
    return Sequential(Linear(in_channels, hidden), GELU(), Linear(hidden, out_channels))


class _PositionalEncoding(torch.nn.Module):
    """Maps points ``[..., 3]`` to features ``[..., C]``, through sinusoids of four frequencies."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = Linear(3 + 3 * 2 * 4, channels)

    def forward(self, pos: Tensor) -> Tensor:
        phases = (pos.unsqueeze(-1) * 2.0 ** torch.arange(1, 5, device=pos.device)).flatten(-2)
        return self.project(torch.cat([2 * pos, phases.sin(), phases.cos()], dim=-1))


class _SeedAttention(torch.nn.Module):
    """A transformer layer over the seeds and the input's centers together."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = Sequential(LayerNorm(channels), Linear(channels, 3 * channels))
        self.merge = Linear(channels, channels)
        self.mlp = Sequential(LayerNorm(channels), _make_mlp(channels, 2 * channels, channels))

    def forward(self, x: Tensor) -> Tensor:
        heads = self.project(x).unflatten(2, (3, -1, HEAD_CHANNELS)).unbind(2)
        x = x + self.merge(compute_attention(*heads).flatten(2))
        return x + self.mlp(x)


class _Patches(torch.nn.Module):
    """Decode a quadratic disc from each point, and sample any number of points from the discs."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.terms = Sequential(
            LayerNorm(channels), _make_mlp(channels, 2 * channels, DISC_TERM_COUNT * 3)
        )

    def forward(self, parents: Level, count: int) -> Tensor:
        coefficients = self.terms(parents.x).float().unflatten(2, (DISC_TERM_COUNT, 3))
        points_per_disc = -(-count // parents.pos.size(1))
        offsets = sample_discs(
            bound_disc_coefficients(coefficients), points_per_disc, self.training
        )
        return (offsets + parents.pos.unsqueeze(1)).flatten(1, 2)[:, :count]


class RefiningNet(CompletionNetwork):
    """Seeds from the pooled input, attention to its centers, splits with LNDFL, then patches.

    Takes a ``Batch`` with ``pos [N, 3]``. The stages are the seeds, each split, and the patches.
    """

    recipe_defaults: ClassVar[dict[str, Any]] = {
        "batch_size": 32,
        "optimiser": {"name": "muon", "rate": 0.004, "weight_decay": 0.02},
        "loss": {"squared": False, "stage_weights": "equal", "even": 1.0},
    }
    size_presets: ClassVar[dict[str, Any]] = {
        "small": {
            "network": {
                "width": 64,
                "depth": 3,
                "input_points": 256,
                "centres": 48,
                "seeds": 32,
                "k": 8,
            },
            "batch_size": 16,
            "optimiser": {"rate": 0.007},
            "loss": {"even": 0.0},
        },
        "large": {
            "network": {
                "width": 384,
                "depth": 8,
                "input_points": 2048,
                "centres": 256,
                "seeds": 256,
                "splits": [2, 2],
                "training_points": 16_384,
            },
            "batch_size": 64,
            "optimiser": {"rate": 0.002},
        },
    }

    def __init__(self, settings: RefiningSettings | None = None) -> None:
        super().__init__()
        self.settings = settings = settings or RefiningSettings()
        width, fine_width = settings.width, settings.width // 2
        widths = (width // 4, fine_width, width, width, width)
        # Subtract 0.5, so that the block's ceil() returns exactly settings.centers.
        ratios = 0.25, (settings.centers - 0.5) / math.ceil(settings.input_points / 4)
        self.extractor = ScaleExtractor(widths, settings.k, attention_layers=1, ratios=ratios)
        self.summary = Sequential(Linear(2 * width, width), GELU())
        self.seed_pos = _make_mlp(width, width, 3 * settings.seeds)
        self.seed_x = Linear(width, width)
        self.seed_identity = torch.nn.Embedding(settings.seeds, width)
        torch.nn.init.normal_(self.seed_identity.weight, std=0.1)
        self.position = _PositionalEncoding(width)
        self.attention = Sequential(*(_SeedAttention(width) for _ in range(settings.depth)))
        self.splits = torch.nn.ModuleList(
            UpsampleBlock(
                fine_width if stage else width, fine_width, children, widths[0], settings.k
            )
            for stage, children in enumerate(settings.splits)
        )
        self.patches = _Patches(fine_width)

    @classmethod
    def get_task_settings(cls, task: TrainingTask) -> dict[str, Any]:
        sizes = super().get_task_settings(task)
        if task.predicts_gap:
            return sizes | {"keep_centres": False, "seeds": 64, "input_points": 256}
        return sizes if task.is_benchmark else {}

    def generate(self, data: Data, num_points: int | None, remove_outliers: bool) -> Prediction:
        if not remove_outliers:
            return self(data, num_points)
        count = num_points or self.settings.output_points
        *stages, points = self(data, get_oversampled_count(count)).stages
        if stages[-1].isfinite().all():
            points = remove_isolated_patches(points, stages[-1], count)
        return Prediction([*stages, points])

    def forward(self, data: Data, num_points: int | None = None) -> Prediction:
        settings = self.settings
        features = self.extractor(dense_input(data, settings.input_points, self.training))
        summary = self.summary(features.pooled)
        seeds = self.seed_pos(summary).float().view(-1, settings.seeds, 3)
        seed_x = self.seed_x(summary).unsqueeze(1) + self.seed_identity.weight.to(summary.dtype)

        pos = torch.cat([seeds, features.centers.pos], dim=1)
        x = self.attention(torch.cat([seed_x, features.centers.x], dim=1) + self.position(pos))
        level = Level(x, pos) if settings.keep_centers else Level(x[:, : settings.seeds], seeds)
        stages = [level.pos]
        for split in self.splits:
            level = split(level, features.points)
            stages.append(level.pos)
        if num_points is None:
            limit = settings.training_points if self.training else settings.output_points
            num_points = min(settings.output_points, limit)
        return Prediction([*stages, self.patches(level, num_points)])
