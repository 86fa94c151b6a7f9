"""The feature extractor: LNDFL, then biased attention, at one scale or at three."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from lndm_pyg.nn import BiasedAttention, LNDFBlock, make_shared_mlp, reset_child_parameters

PAPER_WIDTHS = (64, 64, 128, 256, 512, 2048)


class Level(NamedTuple):
    x: Tensor  # [B, N, C]
    pos: Tensor  # [B, N, 3]


class Features(NamedTuple):
    points: Level  # Every input point.
    centers: Level  # The second block's centers, after attention.
    pooled: Tensor  # [B, 2 * widths[-1]]


class _PointwiseBlock(torch.nn.Module):
    """The ablation's replacement for :class:`LNDFBlock`: as many centers, no neighbors."""

    def __init__(self, in_channels: int, out_channels: int, ratio: float) -> None:
        super().__init__()
        self.ratio = ratio
        self.mlp = make_shared_mlp(in_channels, out_channels, out_channels)

    def forward(self, x: Tensor, pos: Tensor) -> tuple[Tensor, Tensor, None]:
        count = math.ceil(self.ratio * pos.size(1))  # Inputs are in farthest-point order.
        return self.mlp(x[:, :count]), pos[:, :count], None


class ScaleExtractor(torch.nn.Module):
    """Features of clouds ``[B, N, 3]`` at one scale.

    Args:
        widths: Point-wise layers, then two LNDFL blocks, then two point-wise layers.
        k: Neighbors per center.
        attention_layers: They follow the second block.
        lndfl: False replaces the blocks with point-wise layers.
        dynamic_range: See :class:`LNDFBlock`.
        ratios: The fraction of its points that each block keeps as centers.
        in_channels: The size of the features ``x`` that accompany the positions.
        make_block: Creates other blocks, from their input and output sizes and their ratio.
    """

    def __init__(
        self,
        widths: Sequence[int] = PAPER_WIDTHS,
        k: int = 32,
        attention_layers: int = 4,
        lndfl: bool = True,
        dynamic_range: bool = False,
        ratios: tuple[float, float] = (0.25, 0.25),
        in_channels: int = 0,
        make_block: Callable[[int, int, float], torch.nn.Module] | None = None,
    ) -> None:
        super().__init__()
        self.embed = make_shared_mlp(3 + in_channels, *widths[:-4])
        if make_block is None:
            make_block = (
                partial(LNDFBlock, k=k, dynamic_range=dynamic_range) if lndfl else _PointwiseBlock
            )
        self.blocks = torch.nn.ModuleList(
            make_block(*sizes, ratio)
            for sizes, ratio in zip(pairwise(widths[-5:-2]), ratios, strict=True)
        )
        self.attention = torch.nn.Sequential(
            *(BiasedAttention(widths[-3]) for _ in range(attention_layers))
        )
        self.lift = make_shared_mlp(*widths[-3:])

    def reset_parameters(self) -> None:
        reset_child_parameters(self)

    def forward(self, pos: Tensor, x: Tensor | None = None) -> Features:
        x = self.embed(pos if x is None else torch.cat([pos, x], 2))
        points = Level(x, pos)
        for block in self.blocks:
            x, pos, _ = block(x, pos)
        x = self.attention(x)
        lifted = self.lift(x)
        mean = lifted.sum(1) / lifted.size(1)  # The gradient of mean() fills a whole tensor.
        return Features(points, Level(x, pos), torch.cat([max_pool(lifted), mean], dim=1))


def max_pool(x: Tensor) -> Tensor:
    """The maximum ``[B, C]`` over the points of ``x [B, N, C]``."""
    # Channels-last max_pool2d is vectorized on the CPU, and ten times faster than max(dim).
    image = x.detach().unsqueeze(2).permute(0, 3, 1, 2)
    indices = torch.nn.functional.max_pool2d(image, (x.size(1), 1), return_indices=True)[1]
    return x.gather(1, indices.reshape(len(x), 1, -1)).squeeze(1)


class MultiScaleExtractor(torch.nn.Module):
    """One :class:`ScaleExtractor` per scale, fused into the vector ``V [B, out_channels]``.

    The input ``[B, scales[0], 3]`` is in farthest-point order, so each scale is a prefix of it.
    """

    def __init__(
        self,
        scales: Sequence[int],
        branches: Sequence[ScaleExtractor],
        channels: int,
        out_channels: int,
    ) -> None:
        super().__init__()
        self.scales = tuple(scales)
        self.branches = torch.nn.ModuleList(branches)
        self.fuse = make_shared_mlp(len(scales) * channels, out_channels)

    def forward(self, pos: Tensor) -> Tensor:
        pairs = zip(self.scales, self.branches, strict=True)
        return self.fuse(torch.cat([branch(pos[:, :size]).pooled for size, branch in pairs], dim=1))
