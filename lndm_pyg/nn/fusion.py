"""The learned mix of max and mean pooling."""

import torch
from torch import Tensor
from torch_geometric.nn.aggr import Aggregation
from torch_geometric.nn.dense import Linear
from torch_geometric.utils import scatter


class DynamicFusion(Aggregation):
    r"""The dynamic fusion of LNDM-Net (equation 3).

    .. math::
        w \cdot \max_j \mathbf{x}_j + (1 - w) \cdot \operatorname{mean}_j \mathbf{x}_j

    Args:
        channels: Size of each input row.
        weight: Where :math:`w` comes from. ``"dynamic"`` is a sigmoid gate on the two pooled
            vectors, per group and channel. ``"learned"`` is one learned constant. A number
            from 0 (mean alone) to 1 (max alone) fixes it.

    Shapes:
        - **input:** rows ``[E, C]`` and their groups ``[E]``
        - **output:** ``[groups, C]``, zero for an empty group
    """

    def __init__(self, channels: int, weight: str | float = "dynamic") -> None:
        super().__init__()
        if weight not in ("dynamic", "learned") and (
            isinstance(weight, str) or not 0 <= weight <= 1
        ):
            raise ValueError(f"weight must be 'dynamic', 'learned' or from 0 to 1, not {weight!r}")
        if weight == "dynamic" and channels < 1:
            raise ValueError(f"a dynamic gate needs the number of channels, not {channels}")
        self.channels = channels
        self.fixed = 0.5 if isinstance(weight, str) else float(weight)
        self.logit = torch.nn.Parameter(torch.zeros(1)) if weight == "learned" else None
        # Two linear maps, since concatenating the pooled vectors first would cost more than the
        # product.
        self.from_max = Linear(channels, channels) if weight == "dynamic" else None
        self.from_mean = Linear(channels, channels, bias=False) if weight == "dynamic" else None

    def reset_parameters(self) -> None:
        for gate in self.children():
            gate.reset_parameters()
        if self.logit is not None:
            torch.nn.init.zeros_(self.logit)

    def forward(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int | None = None,
        dim: int = -2,
    ) -> Tensor:
        if index is None:
            assert ptr is not None
            index, dim_size = torch.repeat_interleave(ptr[1:] - ptr[:-1]), ptr.numel() - 1
        mean = scatter(x, index, dim, dim_size, reduce="mean")
        # PyG's own max starts from zeros, which would receive part of a zero maximum's gradient.
        shape = [1] * x.dim()
        shape[dim] = -1
        max_values = torch.full_like(mean, -float("inf"))
        max_values = max_values.scatter_reduce(dim, index.view(shape).expand_as(x), x, "amax")
        return self.mix(torch.where(max_values == -float("inf"), mean, max_values), mean)

    def mix(self, max_values: Tensor, mean: Tensor) -> Tensor:
        """Interpolate between the pooled vectors, both ``[..., C]``."""
        if self.from_max is not None and self.from_mean is not None:
            weight = self.from_max(max_values).add_(self.from_mean(mean)).sigmoid_()
        elif self.logit is not None:
            weight = self.logit.sigmoid()
        else:
            return torch.lerp(mean, max_values, self.fixed)
        # addcmul and lerp would each make two more full-size tensors in their backward pass.
        return (weight * (max_values - mean)).add_(mean)

    def __repr__(self) -> str:
        return f"{self.__class__.__name__}({self.channels})"
