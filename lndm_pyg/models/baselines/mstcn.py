"""A stand-in for MSTCN (Liu et al., 2022), whose sizes and code are not available.

It is the paper's network with a plain neighbor embedding in place of LNDFL, and PF-Net's losses.
Its scores are not those of the published model.
"""

import math
from typing import Self

import torch
from pydantic import model_validator
from torch import Tensor

from lndm_pyg.models.baselines.common import find_dense_neighbors, gather_neighbors
from lndm_pyg.models.extractor import ScaleExtractor, max_pool
from lndm_pyg.models.paper import LNDMNet, PaperSettings
from lndm_pyg.nn import make_shared_mlp
from lndm_pyg.ops import make_uniform_ptr, resample


class _NeighborEmbedding(torch.nn.Module):
    """The maximum of an MLP of each neighbor's feature difference and its center's features."""

    def __init__(self, in_channels: int, out_channels: int, ratio: float, k: int) -> None:
        super().__init__()
        self.ratio, self.k = ratio, k
        self.mlp = make_shared_mlp(2 * in_channels, out_channels, out_channels)

    def forward(self, x: Tensor, pos: Tensor) -> tuple[Tensor, Tensor, None]:
        ptr, count = make_uniform_ptr(*pos.shape[:2]), math.ceil(self.ratio * pos.size(1))
        indices = resample(pos.flatten(0, 1), ptr, count, self.training)
        centers, center_x = pos.flatten(0, 1)[indices], gather_neighbors(x, indices.unsqueeze(2))
        neighbors = gather_neighbors(x, find_dense_neighbors(pos, centers, self.k))
        edges = self.mlp(torch.cat([neighbors - center_x, center_x.expand_as(neighbors)], 3))
        return max_pool(edges.flatten(0, 1)).unflatten(0, indices.shape), centers, None


class MSTCNSettings(PaperSettings):
    @model_validator(mode="after")
    def _check_no_lndfl_options(self) -> Self:
        if self.dynamic_range or not self.lndfl:
            raise ValueError("lndfl and dynamic_range have no effect on this model")
        return self

    def make_block(self, in_channels: int, out_channels: int, ratio: float) -> torch.nn.Module:
        return _NeighborEmbedding(in_channels, out_channels, ratio, self.k)

    def make_scale_extractor(self) -> ScaleExtractor:
        return ScaleExtractor(
            self.widths,
            self.k,
            self.attention_layers,
            ratios=self.ratios,
            make_block=self.make_block,
        )


class MSTCN(LNDMNet):
    """See the module's docstring."""

    label_suffix = " (stand-in)"

    def __init__(self, settings: MSTCNSettings | None = None) -> None:
        super().__init__(settings or MSTCNSettings())
