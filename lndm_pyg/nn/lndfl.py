"""The local neighborhood dynamic fusion layer."""

# PyG generates `propagate` with this module's names, so the types below are imported at run time.
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn.aggr import Aggregation
from torch_geometric.nn.conv import MessagePassing
from torch_geometric.nn.dense import Linear
from torch_geometric.nn.resolver import aggregation_resolver
from torch_geometric.typing import Adj, OptTensor, PairOptTensor, PairTensor, SparseTensor
from torch_geometric.utils import is_sparse, to_edge_index

from lndm_pyg.nn.fusion import DynamicFusion
from lndm_pyg.ops import pool_neighbours


class LNDFL(MessagePassing):
    r"""The local neighborhood dynamic fusion layer of LNDM-Net (equations 1 to 3).

    .. math::
        \mathbf{h}_i &= \mathbf{W} [\mathbf{x}_i, \mathbf{p}_i] \\
        \mathbf{a}_i &= w_i \max_{j \in \mathcal{N}(i)} (\mathbf{h}_j - \mathbf{h}_i)
            + (1 - w_i) \operatorname{mean}_{j \in \mathcal{N}(i)} (\mathbf{h}_j - \mathbf{h}_i) \\
        \mathbf{x}'_i &= \operatorname{MLP}(\mathbf{a}_i, \mathbf{x}_i)

    It is called like :class:`~torch_geometric.nn.conv.PointNetConv`. The MLP is linear, ReLU,
    linear. Features that are ``None`` count as zeros. No self-loops are added.

    Args:
        in_channels: Size of ``x`` without the coordinates: 0 if there is none, ``-1`` to take it
            from the first input. A pair gives sources and targets their own weights and sizes.
        out_channels: Size of each output row.
        aggr: Replaces the default ``DynamicFusion(out_channels)``. Any other
            aggregation needs a row per edge, and is slower.
        pos_channels: Number of coordinates.
        **kwargs: Arguments of :class:`~torch_geometric.nn.conv.MessagePassing`.

    Shapes:
        - **input:** ``x [N, in_channels]``, ``pos [N, 3]``, or (source, target) pairs of them;
          ``edge_index [2, E]`` in any order, or a sparse ``adj_t``; ``edge_weight [E]``
        - **output:** ``[N, out_channels]``, with a row per target for pairs
    """

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        out_channels: int,
        aggr: str | Aggregation | None = None,
        pos_channels: int = 3,
        **kwargs: Any,
    ) -> None:
        aggr_kwargs = kwargs.pop("aggr_kwargs", None) or {}
        super().__init__(aggr=None, **kwargs)
        self.aggr_module = aggregation_resolver(aggr or DynamicFusion(out_channels), **aggr_kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels

        def make_projection(channels: int) -> Linear | None:
            return Linear(channels, out_channels, bias=False) if channels else None

        shared = isinstance(in_channels, int)
        source, target = (in_channels,) * 2 if isinstance(in_channels, int) else in_channels
        self.shared, self.source_channels, self.target_channels = shared, source, target
        self.lin_source = make_projection(source)
        self.lin_target = None if shared else make_projection(target)
        self.lin_pos = Linear(pos_channels, out_channels, bias=False)
        self.lin_root = make_projection(target)
        self.lin_fused = Linear(out_channels, out_channels)
        self.lin_out = Linear(out_channels, out_channels)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for child in self.children():
            if isinstance(child, Linear):
                child.reset_parameters()

    def forward(
        self,
        x: OptTensor | PairOptTensor,
        pos: Tensor | PairTensor,
        edge_index: Adj,
        edge_weight: OptTensor = None,
    ) -> Tensor:
        if not torch.jit.is_scripting():
            x, pos = _validate_inputs(x, pos, self.flow)
        pos_pair = _make_pair(pos)
        x_source, x_target = _split_features(x, isinstance(pos, Tensor))
        h_source = self._embed(x_source, pos_pair[0], False)
        if self.shared and isinstance(pos, Tensor) and not isinstance(x, tuple):
            h_target = h_source
        else:
            h_target = self._embed(x_target, pos_pair[1], not self.shared)

        if not torch.jit.is_scripting() and self._can_fuse(edge_weight):
            fused = self._fuse(h_source, h_target, edge_index)
        else:
            if not torch.jit.is_scripting() and is_sparse(edge_index):
                edge_index = _to_edge_index(edge_index)
            # propagate_type: (h: PairTensor, edge_weight: OptTensor)
            fused = self.propagate(edge_index, h=(h_source, h_target), edge_weight=edge_weight)

        hidden = self.lin_fused(fused)
        if x_target is not None and self.lin_root is not None:
            hidden = hidden.add_(self.lin_root(x_target))
        return self.lin_out(hidden.relu_())

    def message(self, h_j: Tensor, h_i: Tensor, edge_weight: OptTensor) -> Tensor:
        message = h_j - h_i
        if edge_weight is not None:
            message = message * edge_weight.unsqueeze(-1)
        return message.to(self.lin_pos.weight.dtype)

    def _embed(self, x: OptTensor, pos: Tensor, use_target_weights: bool) -> Tensor:
        """``h [N, out_channels]`` in float32 or wider, because ``h_j - h_i`` cancels."""
        weight = self.lin_pos.weight
        if pos.dim() != 2 or pos.size(1) != weight.size(1):
            raise ValueError(
                f"pos must have shape [points, {weight.size(1)}], not {list(pos.shape)}"
            )
        projected: OptTensor = None
        if x is not None:
            if x.dim() != 2 or x.size(0) != pos.size(0):
                raise ValueError(
                    f"x must have shape [{pos.size(0)}, channels], not {list(x.shape)}"
                )
            channels = self.target_channels if use_target_weights else self.source_channels
            if channels > 0 and x.size(1) != channels:
                raise ValueError(
                    f"x has {x.size(1)} channels, but in_channels is {channels}; "
                    "unlike for PointNetConv's MLP, it does not include the coordinates"
                )
            if use_target_weights and self.lin_target is not None:
                projected = self.lin_target(x)
            elif not use_target_weights and self.lin_source is not None:
                projected = self.lin_source(x)
            elif x.size(1) > 0:
                raise ValueError("x was given to a layer built with in_channels=0")
        dtype = torch.promote_types(torch.promote_types(weight.dtype, pos.dtype), torch.float32)
        h = (
            weight.new_zeros(pos.size(0), weight.size(0), dtype=dtype)
            if projected is None
            else projected.to(dtype)
        )
        # Autocast does not cast in-place products.
        return h.addmm_(pos.to(dtype), weight.to(dtype).t())

    @torch.jit.unused
    def _can_fuse(self, edge_weight: OptTensor) -> bool:
        """Return whether no hook, override or weight needs per-edge messages."""
        has_observers = (
            self.explain
            or torch.jit.is_tracing()
            or self._propagate_forward_pre_hooks
            or self._propagate_forward_hooks
            or self._message_forward_pre_hooks
            or self._message_forward_hooks
            or self._aggregate_forward_pre_hooks
            or self._aggregate_forward_hooks
        )
        is_default = type(self.aggr_module) is DynamicFusion and all(
            getattr(type(self), name) is getattr(LNDFL, name)
            for name in ("message", "aggregate", "update")
        )
        return is_default and edge_weight is None and not has_observers

    @torch.jit.unused
    def _fuse(self, h_source: Tensor, h_target: Tensor, edge_index: Adj) -> Tensor:
        """``message`` and ``aggregate`` in one kernel."""
        if isinstance(edge_index, EdgeIndex):
            edge_index = edge_index.as_tensor()
        elif is_sparse(edge_index):
            edge_index = _to_edge_index(edge_index)
        if self.flow == "target_to_source":
            edge_index = edge_index.flip(0)
        max_values, mean = pool_neighbours(h_source, h_target, edge_index)
        device, dtype = max_values.device.type, self.lin_pos.weight.dtype
        if torch.is_autocast_enabled(device) and dtype == torch.float32:
            dtype = torch.get_autocast_dtype(device)
        return self.aggr_module.mix(max_values.to(dtype), mean.to(dtype))


@torch.jit.unused
def _validate_inputs(
    x: OptTensor | PairOptTensor, pos: Tensor | PairTensor, flow: str
) -> tuple[OptTensor | PairOptTensor, Tensor | PairTensor]:
    """Check the types of ``x`` and ``pos``, and convert lists to pairs."""
    inputs: list[Any] = [tuple(value) if isinstance(value, list) else value for value in (x, pos)]
    for name, value in zip(("x", "pos"), inputs):  # noqa: B905
        for item in value if isinstance(value, tuple) and len(value) == 2 else (value,):
            if not isinstance(item, Tensor) and (item is not None or name == "pos"):
                raise TypeError(
                    f"{name} must be a tensor or a pair of tensors, not {type(item).__name__}"
                )
    if isinstance(inputs[1], tuple) and flow == "target_to_source":
        raise ValueError("flow='target_to_source' does not support pairs: flip edge_index")
    return inputs[0], inputs[1]


def _make_pair(pos: Tensor | PairTensor) -> PairTensor:
    if isinstance(pos, Tensor):
        return pos, pos
    return pos


def _split_features(
    x: OptTensor | PairOptTensor, is_homogeneous: bool
) -> tuple[OptTensor, OptTensor]:
    """Return the source and the target features.

    On a bipartite graph, a single ``x`` is the source's.
    """
    x_source: OptTensor = None
    x_target: OptTensor = None
    if isinstance(x, tuple):
        x_source, x_target = x
    elif isinstance(x, Tensor):
        x_source = x
        if is_homogeneous:
            x_target = x
    return x_source, x_target


@torch.jit.unused
def _to_edge_index(adj_t: Adj) -> Tensor:
    """The ``edge_index`` of a transposed adjacency matrix."""
    if isinstance(adj_t, SparseTensor):
        return torch.stack(adj_t.coo()[1::-1])
    return to_edge_index(adj_t)[0].flip(0)
