"""Decoder layers that convert coarse points to a continuous surface."""

import math

import torch
from torch import Tensor
from torch.nn import LayerNorm, Linear

from lndm_pyg.models.extractor import Level
from lndm_pyg.models.inputs import split_points
from lndm_pyg.nn import LNDFL
from lndm_pyg.ops import dense_knn_graph

DISC_TERM_COUNT = 6
_MAX_DISC_COEFFICIENT = 0.1
_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


class UpsampleBlock(torch.nn.Module):
    """Split each point, then aggregate over the nearest children and input points with LNDFL."""

    def __init__(
        self, in_channels: int, out_channels: int, children: int, inputs: int, k: int
    ) -> None:
        super().__init__()
        self.k, self.channels = k, out_channels
        self.norm = LayerNorm(in_channels)
        self.offsets = Linear(in_channels, children * 3)
        self.features = Linear(in_channels, children * out_channels)
        self.from_input = Linear(inputs, out_channels)
        self.conv = LNDFL(out_channels, out_channels)

    def forward(self, parents: Level, inputs: Level) -> Level:
        x = self.norm(parents.x)
        pos = split_points(parents.pos, 0.1 * self.offsets(x))
        x = self.features(x).view(*pos.shape[:2], self.channels)
        source_pos = torch.cat([pos, inputs.pos], dim=1)
        source_x = torch.cat([x, self.from_input(inputs.x)], dim=1)
        # Neighbor offsets are small, so positions are scaled to the magnitude of the features.
        context = self.conv(
            (source_x.flatten(0, 1), x.flatten(0, 1)),
            (16 * source_pos.flatten(0, 1), 16 * pos.flatten(0, 1)),
            dense_knn_graph(source_pos, pos, self.k),
        )
        return Level(x + context.view(x.shape), pos)


def bound_disc_coefficients(coefficients: Tensor) -> Tensor:
    """Without this bound, a few discs grow to cover all uncertain regions with sparse points."""
    return _MAX_DISC_COEFFICIENT * (0.4 * coefficients).tanh()


def sample_discs(coefficients: Tensor, points_per_disc: int, is_random: bool) -> Tensor:
    """Evaluate quadratic functions on the unit disc, at uniformly spread points.

    Args:
        coefficients: ``[B, discs, DISC_TERM_COUNT, C]``, in float32.
        is_random: Shift the points randomly, so that training covers the whole disc.

    Returns:
        ``[B, points_per_disc, discs, C]``.
    """
    batch_size, disc_count = coefficients.shape[:2]
    steps = torch.arange(points_per_disc, device=coefficients.device, dtype=torch.float32)
    shift = torch.rand(2, batch_size, 1, device=steps.device) if is_random else (0.5, 0.0)
    radius = ((steps + shift[0]) / points_per_disc).sqrt() * (points_per_disc > 1)
    angle = steps * _GOLDEN_ANGLE + 2 * math.pi * shift[1]  # A Fibonacci spiral.
    u, v = radius * angle.cos(), radius * angle.sin()
    basis = torch.stack([torch.ones_like(u), u, v, u * u / 4, u * v / 4, v * v / 4], dim=-1)
    with torch.autocast(steps.device.type, enabled=False):
        values = basis @ coefficients.transpose(1, 2).flatten(2)
    return values.view(batch_size, points_per_disc, disc_count, -1)
