"""Sampling, neighbor search and LNDFL in one module."""

import math

import torch
from torch import Tensor
from torch_geometric.nn.dense import Linear
from torch_geometric.typing import OptTensor
from torch_geometric.utils import scatter

from lndm_pyg.nn.lndfl import LNDFL
from lndm_pyg.nn.norm import PointNorm, reset_child_parameters
from lndm_pyg.ops import (
    dense_knn_graph,
    fps,
    knn,
    make_uniform_ptr,
    ragged_fps,
    ragged_knn,
    resample,
)


class LNDFBlock(torch.nn.Module):
    """Select centers by FPS, and fuse each one's ``k`` nearest points with LNDFL, norm and ReLU.

    FPS starts at a random point in training, and at each cloud's first point in eval mode.

    Args:
        in_channels: Size of ``x``, as for :class:`LNDFL`.
        out_channels: Size of each output row.
        ratio: The fraction of each cloud that becomes centers.
        k: Neighbors per center, the center included.
        dynamic_range: Attenuate neighbors beyond a learned radius of each center. This
            weights individual edges, so it is slower.

    Shapes:
        - **input:** ``x [N, C]`` or ``None``, ``pos [N, 3]``, a sorted ``batch [N]`` or ``None``;
          or ``x [B, N, C]`` and ``pos [B, N, 3]``, which avoids device synchronization
        - **output:** ``x``, ``pos`` and ``batch`` of the centers, in the layout of the input
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        ratio: float = 0.25,
        k: int = 32,
        dynamic_range: bool = False,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.ratio = ratio
        self.k = k
        self.conv = LNDFL(in_channels, out_channels)
        self.norm = PointNorm(out_channels)
        self.reach = _LearnedRadius(in_channels) if dynamic_range else None

    def reset_parameters(self) -> None:
        reset_child_parameters(self)

    def forward(
        self, x: OptTensor, pos: Tensor, batch: OptTensor = None
    ) -> tuple[Tensor, Tensor, OptTensor]:
        if pos.numel() == 0:
            return pos.new_zeros(*pos.shape[:-1], self.out_channels), pos, batch
        points = pos.flatten(0, -2)
        if pos.dim() == 3:
            count = math.ceil(self.ratio * pos.size(1))
            indices = resample(
                points, make_uniform_ptr(*pos.shape[:2]), count, random_start=self.training
            )
            edge_index = dense_knn_graph(pos, points[indices], self.k)
            batch_out = None
        else:
            sample, search = (
                (ragged_fps, ragged_knn) if torch.compiler.is_exporting() else (fps, knn)
            )
            indices = sample(pos, batch, self.ratio, self.training)
            batch_out = None if batch is None else batch[indices]
            edge_index = search(pos, pos[indices], self.k, batch, batch_out).flip(0)

        centers = points.index_select(0, indices.flatten())
        x = None if x is None else x.flatten(0, -2)
        x_centers = None if x is None else x.index_select(0, indices.flatten())
        weight = None if self.reach is None else self.reach(x_centers, points, centers, edge_index)
        out = self.norm(self.conv((x, x_centers), (points, centers), edge_index, weight)).relu_()
        return out.unflatten(0, indices.shape), centers.unflatten(0, indices.shape), batch_out

    def __repr__(self) -> str:
        sizes = f"{self.in_channels}, {self.out_channels}, ratio={self.ratio}, k={self.k}"
        return f"{self.__class__.__name__}({sizes})"


class _LearnedRadius(torch.nn.Module):
    """Edge weights that vanish beyond a radius, relative to the center's mean edge length."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.radius = torch.nn.Parameter(torch.ones(1))
        self.adjust = Linear(in_channels, 1, bias=False) if in_channels else None

    def reset_parameters(self) -> None:
        torch.nn.init.ones_(self.radius)
        reset_child_parameters(self)

    def forward(self, x: OptTensor, points: Tensor, centers: Tensor, edge_index: Tensor) -> Tensor:
        source, target = edge_index
        length = (points[source] - centers[target]).detach().norm(dim=1)
        mean_length = scatter(length, target, dim_size=len(centers), reduce="mean").clamp(min=1e-12)
        radius = self.radius.expand(len(centers))
        if x is not None and self.adjust is not None:
            radius = radius + self.adjust(x).squeeze(1)
        radius = torch.nn.functional.softplus(radius).index_select(0, target)
        return torch.sigmoid(8 * (radius - length / mean_length[target]))
