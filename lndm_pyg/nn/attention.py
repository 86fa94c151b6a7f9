"""Biased attention."""

import torch
from torch import Tensor
from torch_geometric.typing import OptTensor
from torch_geometric.utils import to_dense_batch

from lndm_pyg.nn.norm import make_shared_mlp, reset_child_parameters


class BiasedAttention(torch.nn.Module):
    r"""The biased (offset) attention of LNDM-Net (equations 6 to 8), within each cloud.

    .. math::
        \bar{\mathbf{A}} &= \operatorname{softmax}_{\text{queries}}(\mathbf{Q} \mathbf{K}^\top),
        \quad A_{ij} = \bar{A}_{ij} / \textstyle\sum_k \bar{A}_{ik} \\
        \mathbf{X}' &= \operatorname{MLP}(\mathbf{X} - \mathbf{A} \mathbf{V}) + \mathbf{X}

    Time and memory grow with the square of a cloud's size, so sample it first.

    Args:
        channels: Size of each row. Queries and keys have a quarter of it.

    Shapes:
        - **input:** ``x [N, C]`` with a sorted ``batch [N]``, or ``x [B, N, C]`` alone
        - **output:** as ``x``
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.query = torch.nn.Linear(channels, max(channels // 4, 1), bias=False)
        self.key = torch.nn.Linear(channels, max(channels // 4, 1), bias=False)
        self.value = torch.nn.Linear(channels, channels)
        self.mlp = make_shared_mlp(channels, channels)

    def reset_parameters(self) -> None:
        reset_child_parameters(self)

    def forward(self, x: Tensor, batch: OptTensor = None) -> Tensor:
        if batch is None or x.size(0) == 0:
            return x + self.mlp(x - self._attend(x, None))
        if x.dim() != 2 or batch.shape != x.shape[:1]:
            raise ValueError(f"x of shape {list(x.shape)} does not fit batch {list(batch.shape)}")
        if bool((batch[1:] < batch[:-1]).any()):
            raise ValueError("batch must be sorted, with the points of each cloud together")
        return x + self.mlp(x - self._attend_ragged(x, batch))

    def _attend_ragged(self, x: Tensor, batch: Tensor) -> Tensor:
        """Bucket the clouds by size, so that one large cloud does not increase all padding."""
        sizes = batch.bincount()
        if bool((sizes == sizes[0]).all()):
            return self._attend(x.reshape(sizes.size(0), -1, x.size(1)), None).flatten(0, 1)
        size_buckets = sizes.clamp(min=32).float().log2().ceil()[batch]
        index_groups, parts = [], []
        for size_bucket in torch.unique(size_buckets):
            indices = (size_buckets == size_bucket).nonzero().squeeze(1)
            group_batch = torch.unique_consecutive(batch[indices], return_inverse=True)[1]
            dense, valid_mask = to_dense_batch(x.index_select(0, indices), group_batch)
            index_groups.append(indices)
            parts.append(self._attend(dense, valid_mask)[valid_mask])
        return torch.cat(parts).index_select(0, torch.cat(index_groups).argsort())

    def _attend(self, x: Tensor, valid_mask: OptTensor) -> Tensor:
        """``A V`` for ``x [..., N, C]``, where ``valid_mask [..., N]`` is false for padding."""
        scores = self.key(x) @ self.query(x).transpose(-1, -2)  # [..., keys, queries]
        mask_value = -65504.0 if scores.dtype == torch.float16 else -1e30
        if valid_mask is not None:
            scores = scores.masked_fill(~valid_mask.unsqueeze(-2), mask_value)
        # Dividing by a sum over keys is a softmax of logarithms, which cannot underflow to 0 / 0.
        scores = scores.log_softmax(-1).transpose(-1, -2)
        if valid_mask is not None:
            scores = scores.masked_fill(~valid_mask.unsqueeze(-2), mask_value)
        return scores.softmax(-1) @ self.value(x)

    def __repr__(self) -> str:
        return f"{self.__class__.__name__}({self.channels})"
