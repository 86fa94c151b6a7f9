"""The extractor as a backbone for other tasks."""

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.typing import OptTensor

from lndm_pyg.errors import InputError
from lndm_pyg.models.extractor import ScaleExtractor
from lndm_pyg.models.inputs import get_ptr
from lndm_pyg.nn import LNDFL, PointNorm, make_shared_mlp, reset_child_parameters
from lndm_pyg.ops import knn, make_uniform_ptr, ptr_to_batch, resample


class Backbone(torch.nn.Module):
    """Features for every point and for each cloud, from clouds of any sizes.

    The extractor reads a sample of each cloud. Each point then gathers, with LNDFL, from the
    nearest points of that sample and from the nearest centers, which have global context.

    Args:
        channels: Size of each output row.
        input_points: Size of the sample.
        k: Neighbors in each search.
        in_channels: Size of the input features ``x``, such as colors or normals.

    Shapes:
        - **input:** ``pos [N, 3]``, a sorted ``batch [N]`` or ``None``, ``x [N, in_channels]``
        - **output:** per-point ``[N, channels]`` and per-cloud ``[B, channels]``
    """

    def __init__(
        self, channels: int = 128, input_points: int = 1024, k: int = 16, in_channels: int = 0
    ) -> None:
        super().__init__()
        self.input_points, self.k, self.in_channels = input_points, k, in_channels
        widths = (max(channels // 4, 1), max(channels // 2, 1), channels, channels, channels)
        self.extractor = ScaleExtractor(widths, k, attention_layers=1, in_channels=in_channels)
        source_channels = widths[0], channels  # The sample's features, and the centers'.
        self.convs = torch.nn.ModuleList(
            LNDFL((size, in_channels), channels) for size in source_channels
        )
        self.norm = PointNorm(channels)
        self.summary = make_shared_mlp(2 * channels, channels)

    def reset_parameters(self) -> None:
        reset_child_parameters(self)

    def forward(
        self, pos: Tensor, batch: OptTensor = None, x: OptTensor = None
    ) -> tuple[Tensor, Tensor]:
        actual, expected = None if x is None else list(x.shape), [len(pos), self.in_channels]
        if actual != (expected if self.in_channels else None):
            raise InputError(f"in_channels is {self.in_channels}, but x has shape {actual}")
        indices = resample(
            pos, get_ptr(Data(pos=pos, batch=batch)), self.input_points, self.training
        )
        features = self.extractor(pos.float()[indices], None if x is None else x[indices])
        gathered = []
        for conv, level in zip(self.convs, (features.points, features.centers), strict=True):
            source_x, source = level.x.flatten(0, 1), level.pos.flatten(0, 1)
            source_batch = ptr_to_batch(
                make_uniform_ptr(*level.pos.shape[:2]), len(source), pos.device
            )
            edge_index = knn(source, pos, self.k, source_batch, batch).flip(0)
            gathered.append(conv((source_x, x), (source, pos), edge_index))
        return self.norm(torch.add(*gathered)).relu(), self.summary(features.pooled)
