"""LNDM-Net as the paper specifies it."""

import math
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch_geometric.data import Data

from lndm_pyg.models.base import CompletionNetwork, Prediction
from lndm_pyg.models.extractor import PAPER_WIDTHS, MultiScaleExtractor, ScaleExtractor
from lndm_pyg.models.inputs import dense_input, split_points
from lndm_pyg.settings import NonNegativeInt, PositiveFloat, PositiveInt, Settings, WrapScalar


class PaperSettings(Settings):
    output_points: PositiveInt = 512
    splits: tuple[PositiveInt, PositiveInt] = (2, 4)  # Children per point in P2 and in P1.
    scales: Annotated[tuple[PositiveInt, ...], WrapScalar, Field(min_length=1)] = (2048, 512, 256)
    widths: Annotated[tuple[PositiveInt, ...], Field(min_length=6, max_length=6)] = PAPER_WIDTHS
    generator_widths: tuple[PositiveInt, PositiveInt, PositiveInt] = (1024, 512, 256)
    ratios: tuple[PositiveFloat, PositiveFloat] = (0.125, 0.25)
    k: PositiveInt = 32
    attention_layers: NonNegativeInt = 4
    lndfl: bool = True
    dynamic_range: bool = False

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.output_points % math.prod(self.splits):
            raise ValueError(f"output_points must be a multiple of {math.prod(self.splits)}")
        return self

    def make_scale_extractor(self) -> ScaleExtractor:
        return ScaleExtractor(
            self.widths, self.k, self.attention_layers, self.lndfl, self.dynamic_range, self.ratios
        )


class PyramidGenerator(torch.nn.Module):
    """From ``V [B, C]`` to three clouds, coarse to fine. Each is offsets from the one before."""

    def __init__(self, in_channels: int, widths: tuple[int, ...], sizes: tuple[int, ...]) -> None:
        super().__init__()
        self.trunk = torch.nn.ModuleList(
            torch.nn.Linear(*pair) for pair in pairwise((in_channels, *widths))
        )
        self.heads = torch.nn.ModuleList(
            torch.nn.Linear(width, 3 * size)
            for width, size in zip(widths[::-1], sizes, strict=True)
        )

    def forward(self, vector: Tensor) -> list[Tensor]:
        vectors = []
        for layer in self.trunk:
            vector = layer(vector).relu()
            vectors.append(vector)
        stages = [vector.new_zeros(len(vector), 1, 3, dtype=torch.float32)]
        for head in self.heads:
            stages.append(split_points(stages[-1], head(vectors.pop())))
        return stages[1:]


class LNDMNet(CompletionNetwork):
    """The three-scale extractor and the pyramid generator.

    Takes a ``Batch`` with ``pos [N, 3]``, and returns P3, P2 and P1, each ``[B, points, 3]``.
    """

    recipe_defaults: ClassVar[dict[str, Any]] = {
        # The paper's 0.001 is unstable without its halving schedule.
        "optimiser": {"rate": 0.0003},
        "loss": {"adversarial": 0.05},
    }
    size_presets: ClassVar[dict[str, Any]] = {
        "small": {
            "network": {
                "scales": [512, 256, 128],
                "widths": [32, 32, 64, 128, 128, 256],
                "k": 16,
                "attention_layers": 2,
            },
            "batch_size": 16,
            "optimiser": {"rate": 0.001},
        }
    }

    def __init__(self, settings: PaperSettings | None = None) -> None:
        super().__init__()
        self.settings = settings = settings or PaperSettings()
        branches = [settings.make_scale_extractor() for _ in settings.scales]
        channels = settings.generator_widths[0]
        self.extractor = MultiScaleExtractor(
            settings.scales, branches, 2 * settings.widths[-1], channels
        )
        output_points = settings.output_points
        sizes = (
            output_points // math.prod(settings.splits),
            output_points // settings.splits[1],
            output_points,
        )
        self.generator = PyramidGenerator(channels, settings.generator_widths, sizes)

    def forward(self, data: Data) -> Prediction:
        pos = dense_input(data, max(self.settings.scales), self.training)
        return Prediction(self.generator(self.extractor(pos)))

    def make_discriminator(self) -> torch.nn.Module:
        return AttentionDiscriminator(self.settings)


class AttentionDiscriminator(torch.nn.Module):
    """One scale of the extractor, then an MLP. Takes ``pos [B, N, 3]``, returns logits ``[B]``."""

    def __init__(self, settings: PaperSettings | None = None) -> None:
        super().__init__()
        settings = settings or PaperSettings()
        self.extractor = settings.make_scale_extractor()
        self.head = torch.nn.Sequential(
            torch.nn.Linear(2 * settings.widths[-1], settings.widths[-3]),
            torch.nn.ReLU(),
            torch.nn.Linear(settings.widths[-3], 1),
        )

    def forward(self, pos: Tensor) -> Tensor:
        return self.head(self.extractor(pos).pooled).squeeze(1)
