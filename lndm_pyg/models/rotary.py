"""Position encodings and transformer layers for tokens that have 3D positions."""

import math

import torch
from torch import Tensor
from torch.nn import GELU, Linear, Parameter, RMSNorm, Sequential
from torch.nn.functional import gelu, rms_norm

from lndm_pyg.models.attention import HEAD_CHANNELS, compute_attention

Phases = tuple[Tensor, Tensor]  # Cosines and sines [B, N, heads, frequencies].


def normalize_rms(x: Tensor) -> Tensor:
    return rms_norm(x.float(), x.shape[-1:], eps=1e-6)


def make_directions(count: int) -> Tensor:
    """Return unit vectors ``[count, 3]`` from a low-discrepancy sequence."""
    step = torch.arange(count, dtype=torch.float64) + 1
    height, angle = 2 * (step * 0.7548776662 % 1) - 1, 2 * math.pi * step * 0.5698402910
    radius = (1 - height**2).sqrt()
    return torch.stack([radius * angle.cos(), radius * angle.sin(), height], 1).float()


class RotaryPhases(torch.nn.Module):
    """Maps ``pos [B, N, 3]`` to its phases under wave vectors of log-spaced lengths."""

    wave_vectors: Tensor

    def __init__(self, head_count: int, count: int, min_length: float, max_length: float) -> None:
        super().__init__()
        lengths = torch.logspace(math.log10(min_length), math.log10(max_length), count)
        directions = make_directions(head_count * count).view(head_count, count, 3)
        self.register_buffer("wave_vectors", directions * lengths[:, None], persistent=False)

    def forward(self, pos: Tensor) -> Phases:
        with torch.autocast(pos.device.type, enabled=False):
            angles = pos.float() @ self.wave_vectors.flatten(0, 1).T.float()
        angles = angles.unflatten(2, self.wave_vectors.shape[:2])
        return angles.cos(), angles.sin()


def apply_rotary(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Apply a rotary position embedding to the leading channels of ``x [..., heads, C]``."""
    count = cos.size(-1)
    real, imaginary, rest = x.split([count, count, x.size(-1) - 2 * count], dim=-1)
    parts = [real * cos - imaginary * sin, real * sin + imaginary * cos]
    return torch.cat([*parts, rest] if rest.size(-1) else parts, -1)


class FourierEmbedding(torch.nn.Module):
    """Maps ``pos [..., 3]`` to features ``[..., channels]``, through per-axis sinusoids."""

    frequencies: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("frequencies", torch.logspace(0, math.log10(40), 12), persistent=False)
        self.linear = Linear(72, channels)

    def forward(self, pos: Tensor) -> Tensor:
        angles = (pos.unsqueeze(-1) * self.frequencies).flatten(-2)
        return self.linear(torch.cat([angles.sin(), angles.cos()], -1))


class RotaryTransformerLayer(torch.nn.Module):
    """A pre-norm transformer layer on ``x [B, N, channels]``, with normalized queries and keys."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = RMSNorm(channels, 1e-6), RMSNorm(channels, 1e-6)
        self.qkv = Linear(channels, 3 * channels)
        self.projection = Linear(channels, channels, bias=False)
        self.expand = Linear(channels, 3 * channels)
        self.reduce = Linear(3 * channels, channels, bias=False)
        self.query_gain = Parameter(torch.full((channels // HEAD_CHANNELS, 1), 1.5))
        torch.nn.init.zeros_(self.projection.weight)
        torch.nn.init.zeros_(self.reduce.weight)

    def forward(self, x: Tensor, phases: Phases) -> Tensor:
        heads = self.qkv(self.attention_norm(x)).unflatten(-1, (3, -1, HEAD_CHANNELS))
        query, key, value = heads.unbind(2)
        query = apply_rotary(normalize_rms(query) * self.query_gain, *phases)
        key = apply_rotary(normalize_rms(key), *phases)
        x = x + self.projection(compute_attention(query, key, value).flatten(2))
        return x + self.reduce(gelu(self.expand(self.mlp_norm(x))))


class OccupancyHead(torch.nn.Module):
    """Each token defines a Fourier field around its seed, and a query attends to nearby tokens."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.key_phases = RotaryPhases(2, HEAD_CHANNELS // 2, 2, 28)
        self.value_phases = RotaryPhases(2, HEAD_CHANNELS // 2, 1.5, 56)
        self.key_value = Linear(channels, 4 * HEAD_CHANNELS)
        self.query = Parameter(torch.full((2, HEAD_CHANNELS), 1.3))
        self.embedding = FourierEmbedding(128)
        self.mlp = Sequential(Linear(128, 192), GELU(), Linear(192, 128), GELU(), Linear(128, 1))
        for parameter in self.mlp[-1].parameters():  # Without occupancy labels, it stays neutral.
            torch.nn.init.zeros_(parameter)

    def forward(self, tokens: Tensor, seeds: Tensor, queries: Tensor) -> Tensor:
        """Return the logits ``[B, Q]`` that ``queries [B, Q, 3]`` are inside the shape."""
        key, value = self.key_value(tokens).unflatten(-1, (2, 2, HEAD_CHANNELS)).unbind(2)
        # The constant offset makes the initial attention a function of distance alone.
        key = apply_rotary(1.3 + 0.5 * key, *self.key_phases(seeds))
        value = apply_rotary(value, *self.value_phases(seeds)).to(value.dtype)
        query = apply_rotary(self.query, *self.key_phases(queries))
        cos, sin = self.value_phases(queries)
        features = apply_rotary(compute_attention(query, key, value), cos, -sin).flatten(2)
        return 4 * self.mlp(2 * features + 0.2 * self.embedding(queries)).squeeze(-1).float()
