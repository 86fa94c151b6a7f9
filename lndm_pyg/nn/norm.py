"""Batch normalization and point-wise MLPs for any leading dimensions and batch size."""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import batch_norm


class PointNorm(torch.nn.BatchNorm1d):
    """``BatchNorm1d`` that uses the running statistics for a single row, instead of raising."""

    def forward(self, input: Tensor) -> Tensor:
        training = self.training and input.numel() > input.size(1)
        momentum = 0.0 if self.momentum is None else self.momentum
        if training and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if self.momentum is None:  # A cumulative average, as in BatchNorm1d.
                momentum = 1 / float(self.num_batches_tracked)
        return batch_norm(
            input,
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            training,
            momentum,
            self.eps,
        )


class PointwiseSequential(torch.nn.Sequential):
    """Applies layers for ``[N, C]`` to ``[..., C]``."""

    def forward(self, input: Tensor) -> Tensor:
        x = input.reshape(-1, input.size(-1))
        for layer in self:
            x = layer(x)
        return x.view(list(input.shape[:-1]) + [x.size(1)])


def make_shared_mlp(*widths: int) -> PointwiseSequential:
    """Create point-wise layers from ``widths[0]`` to ``widths[-1]``, with batch norm and ReLU."""
    layers: list[torch.nn.Module] = []
    for in_channels, out_channels in pairwise(widths):
        layers += [
            torch.nn.Linear(in_channels, out_channels, bias=False),
            PointNorm(out_channels),
            torch.nn.ReLU(True),
        ]
    return PointwiseSequential(*layers)


def reset_child_parameters(module: torch.nn.Module) -> None:
    """Reinitialize every descendant of ``module``."""
    for child in module.children():
        if hasattr(child, "reset_parameters"):
            child.reset_parameters()  # type: ignore[operator]
        else:
            reset_child_parameters(child)
