"""Optimizers."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from lndm_pyg.config import OptimizerSettings


def build_optimizer(
    network: torch.nn.Module, settings: OptimizerSettings, use_bfloat16: bool
) -> torch.optim.Optimizer:
    """Create the optimizer. ``use_bfloat16`` selects the precision of Muon's orthogonalization."""
    if settings.name == "muon":
        return Muon(network, settings.rate, settings.weight_decay, use_bfloat16)
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    return torch.optim.AdamW(
        parameters, settings.rate, weight_decay=settings.weight_decay, fused=True
    )


def _orthogonalize(matrices: Tensor) -> Tensor:
    """Push the singular values of ``[n, rows, columns]`` towards 1, by Newton-Schulz steps."""
    x = matrices.contiguous()
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x


class Muon(torch.optim.AdamW):
    """Orthogonalized momentum (Jordan et al., 2024) for hidden matrices, and AdamW for the rest.

    The update is scaled to the size of Adam's, so one learning rate serves both.
    """

    def __init__(
        self,
        network: torch.nn.Module,
        learning_rate: float,
        weight_decay: float,
        use_bfloat16: bool,
    ) -> None:
        parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        is_hidden = [
            parameter.dim() == 2 and min(parameter.shape) >= 32 for parameter in parameters
        ]
        groups = [
            {
                "params": [
                    parameter
                    for parameter, is_wide in zip(parameters, is_hidden, strict=True)
                    if is_wide == group_flag
                ]
            }
            for group_flag in (True, False)
        ]
        super().__init__(groups, learning_rate, betas=(0.9, 0.99), weight_decay=0, foreach=True)
        self.matrix_decay = weight_decay
        self.work_dtype = torch.bfloat16 if use_bfloat16 else torch.float32

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        learning_rate = self.param_groups[0]["lr"]
        parameters = [
            parameter for parameter in self.param_groups[0]["params"] if parameter.grad is not None
        ]
        if parameters:
            self._step_matrices(parameters, learning_rate)
        super().step()

    def _step_matrices(self, parameters: list[Tensor], learning_rate: float) -> None:
        """Use foreach operations, since a GPU step is bound by the number of kernel launches."""
        updates: list[Any] = [parameter.grad for parameter in parameters]
        pairs_by_shape = defaultdict(list)
        for parameter, update in zip(parameters, updates, strict=True):
            if "momentum" not in self.state[parameter]:
                self.state[parameter].update(
                    momentum=torch.zeros_like(parameter), step=torch.zeros(())
                )
            parameter.grad = None  # So that AdamW skips it.
            is_wide = parameter.size(0) <= parameter.size(1)
            pairs_by_shape[tuple(sorted(parameter.shape))].append(
                (parameter, update) if is_wide else (parameter.T, update.T)
            )
        momenta = [self.state[parameter]["momentum"] for parameter in parameters]
        torch._foreach_lerp_(momenta, updates, 0.05)
        torch._foreach_lerp_(updates, momenta, 0.95)
        torch._foreach_mul_(parameters, 1 - learning_rate * self.matrix_decay)
        for (_, columns), pairs in pairs_by_shape.items():
            views, stacked = zip(*pairs, strict=True)
            steps = _orthogonalize(torch.stack(stacked).to(self.work_dtype)).float()
            torch._foreach_add_(
                views, steps.unbind(), alpha=-0.2 * learning_rate * math.sqrt(columns)
            )
