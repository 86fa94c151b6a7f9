"""The edge convolutions and geometry-aware transformer blocks of PoinTr and AdaPoinTr."""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import GELU, GroupNorm, LayerNorm, Linear, Sequential
from torch.nn.functional import leaky_relu, scaled_dot_product_attention

from lndm_pyg.models.attention import HEAD_CHANNELS
from lndm_pyg.models.baselines.common import gather_neighbors
from lndm_pyg.models.extractor import max_pool


def make_gelu_mlp(*widths: int) -> Sequential:
    layers = (module for a, b in pairwise(widths) for module in (Linear(a, b), GELU()))
    return Sequential(*list(layers)[:-1])


class EdgeLayer(torch.nn.Module):
    """The maximum over neighbors of a linear map of (neighbor - center, center)."""

    def __init__(self, in_channels: int, out_channels: int, has_norm: bool = False) -> None:
        super().__init__()
        # The map's two halves, applied per point instead of per edge.
        self.difference = Linear(in_channels, out_channels, bias=False)
        self.center = Linear(in_channels, out_channels, bias=not has_norm)
        self.norm = GroupNorm(4, out_channels) if has_norm else None

    def forward(self, sources: Tensor, centers: Tensor, indices: Tensor) -> Tensor:
        center_term = (self.center(centers) - self.difference(centers)).unsqueeze(2)
        edges = gather_neighbors(self.difference(sources), indices) + center_term
        if self.norm is not None:
            edges = self.norm(edges.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return leaky_relu(max_pool(edges.flatten(0, 1)), 0.2).unflatten(0, centers.shape[:2])


class GeometryAttention(torch.nn.Module):
    """Residual attention, optionally merged with an edge convolution over spatial neighbors."""

    def __init__(self, width: int, has_graph: bool, is_cross: bool = False) -> None:
        super().__init__()
        self.norm, self.source_norm = LayerNorm(width), LayerNorm(width) if is_cross else None
        self.query = Linear(width, width, bias=False)
        self.key_value = Linear(width, 2 * width, bias=False)
        self.output = Linear(width, width)
        self.graph = EdgeLayer(width, width) if has_graph else None
        self.merge = Linear(2 * width, width) if has_graph else None

    def forward(self, x: Tensor, sources: Tensor | int, indices: Tensor) -> Tensor:
        """``sources`` is ``[B, N, C]``, or the number of leading rows of ``x`` to attend to."""
        queries = self.norm(x)
        keys = queries[:, :sources] if self.source_norm is None else self.source_norm(sources)
        heads = (
            part.unflatten(2, (-1, HEAD_CHANNELS)).transpose(1, 2)
            for part in (self.query(queries), *self.key_value(keys).chunk(2, 2))
        )
        update = self.output(scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
        if self.graph is not None and self.merge is not None:
            update = self.merge(torch.cat([update, self.graph(keys, queries, indices)], 2))
        return x + update


class TransformerBlock(torch.nn.Module):
    def __init__(self, width: int, has_graph: bool, has_cross_attention: bool) -> None:
        super().__init__()
        self.attention = GeometryAttention(width, has_graph)
        self.cross_attention = (
            GeometryAttention(width, has_graph, True) if has_cross_attention else None
        )
        self.mlp = Sequential(LayerNorm(width), make_gelu_mlp(width, 2 * width, width))

    def forward(self, x: Tensor, visible_count: int, indices: Tensor, *memory: Tensor) -> Tensor:
        """``memory`` is the encoder's tokens, and each query's neighbor indices among them."""
        x = self.attention(x, visible_count, indices)
        if self.cross_attention is not None:
            x = self.cross_attention(x, *memory)
        return x + self.mlp(x)
