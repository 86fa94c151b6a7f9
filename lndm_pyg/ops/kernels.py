"""The backends' kernels as torch operators, which ``torch.compile`` traces without a graph break.

Points are float32 ``[N, D]``. The cloud offsets ``ptr [B + 1]`` stay on the host, so no backend
synchronizes to read a size. No output shape depends on the data. Ties go to the lowest index.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor

from lndm_pyg.errors import InputError
from lndm_pyg.ops.backends import get_backend, get_backend_name, get_fused_backend
from lndm_pyg.ops.clouds import check_finite, check_nonempty_clouds, check_ptr

_Function = TypeVar("_Function", bound=Callable[..., Any])
_LIBRARY = torch.library.Library("lndm", "DEF")
_INITIAL_TABLE_WIDTH = 129


def register_operator(fake: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Register an operator whose result has the shape of ``fake``'s.

    Unlike ``torch.library.custom_op``, this does not load the compiler on the first call.
    """

    def register(function: Any) -> Any:
        name = function.__name__
        _LIBRARY.define(name + torch.library.infer_schema(function, mutates_args=()))
        _LIBRARY.impl(name, function, "CompositeExplicitAutograd")
        torch.library.register_fake(f"lndm::{name}", fake, lib=_LIBRARY)
        return getattr(torch.ops.lndm, name).default

    return register


def iterate_table_widths(max_width: int) -> Iterator[int]:
    """Yield growing ``k`` for :func:`radius`, so that a generous limit costs no memory."""
    width = _INITIAL_TABLE_WIDTH
    while width < max_width:
        yield width
        width *= 4
    yield max_width


def _make_empty_indices(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape, dtype=torch.long)


def _check_batches(*batches: tuple[Tensor, Tensor]) -> None:
    """Validate pairs of points and offsets.

    GPU kernels stay in bounds on NaN, and skip that check.
    """
    first_pos, first_ptr = batches[0]
    for pos, ptr in batches:
        if (
            pos.dim() != 2
            or pos.size(1) == 0
            or pos.shape[1:] != first_pos.shape[1:]
            or ptr.shape != first_ptr.shape
        ):
            shapes = " and ".join(
                f"{len(ptr) - 1} clouds in {list(pos.shape)}" for pos, ptr in batches
            )
            raise InputError(
                f"expected equally many clouds of shape [points, dimensions], not {shapes}"
            )
        check_ptr(ptr, pos.size(0))
        if not pos.is_cuda or get_backend_name(pos.device) == "cpu":
            check_finite(pos)


@register_operator(lambda pos, ptr, starts, out_ptr, total: _make_empty_indices(pos, total))
def fps(pos: Tensor, ptr: Tensor, starts: Tensor, out_ptr: Tensor, total: int) -> Tensor:
    """Return indices ``[total]`` in sampling order, from ``starts [B]``, partitioned by
    ``out_ptr``.

    A cloud with fewer points than requested repeats its samples.
    """
    _check_batches((pos, ptr))
    check_nonempty_clouds(ptr, out_ptr)
    return get_backend(pos.device).fps(pos, ptr, starts, out_ptr, total)


@register_operator(lambda x, y, ptr_x, ptr_y, k: _make_empty_indices(x, y.size(0), k))
def knn(x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor, k: int) -> Tensor:
    """Return the indices ``[M, k]`` into ``x`` for each ``y``, nearest first, padded with -1."""
    _check_batches((x, ptr_x), (y, ptr_y))
    return get_backend(x.device).knn(x, y, ptr_x, ptr_y, k)


@register_operator(lambda x, y, ptr_x, ptr_y, k, _: _make_empty_indices(x, y.size(0), k))
def radius(
    x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor, k: int, squared_radius: float
) -> Tensor:
    """Return the lowest indices ``[M, k]`` into ``x`` within the radius, padded with -1."""
    _check_batches((x, ptr_x), (y, ptr_y))
    # Not torch-cluster: on the CPU it returns an arbitrary k of the points, not the lowest indices.
    return get_fused_backend(x.device).radius(x, y, ptr_x, ptr_y, k, squared_radius)


@register_operator(
    lambda x, y, ptr_x, ptr_y, both: (
        _make_empty_indices(x, y.size(0)),
        _make_empty_indices(x, x.size(0) if both else 0),
    )
)
def nearest(
    x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor, both: bool
) -> tuple[Tensor, Tensor]:
    """Return the nearest index into ``x`` for each ``y`` and, if ``both``, the reverse."""
    _check_batches((x, ptr_x), (y, ptr_y))
    check_nonempty_clouds(ptr_x, ptr_y)
    if both:
        check_nonempty_clouds(ptr_y, ptr_x)
    return get_fused_backend(x.device).nearest(x, y, ptr_x, ptr_y, both)


@register_operator(
    lambda source, target, num_sources, num_centers: (
        _make_empty_indices(source, num_centers + 1),
        source.new_empty(source.shape, dtype=torch.int32),
    )
)
def group_edges(
    source: Tensor, target: Tensor, num_sources: int, num_centers: int
) -> tuple[Tensor, Tensor]:
    """Return the edges by target, as ``ptr [num_centers + 1]`` and int32 sources ``[E]``."""
    return get_fused_backend(source.device).group_edges(source, target, num_sources, num_centers)


@register_operator(lambda _, h, *edges: (h.new_empty(h.shape), h.new_empty(h.shape)))
def pool(
    h_source: Tensor, h_center: Tensor, ptr: Tensor, neighbors: Tensor
) -> tuple[Tensor, Tensor]:
    """Max and mean of ``h_source[j] - h_center[i]`` over grouped edges, each ``[M, C]``."""
    return get_fused_backend(h_source.device).pool(h_source, h_center, ptr, neighbors)


@register_operator(lambda h_source, *others: h_source.new_empty(h_source.shape))
def pool_backward(
    h_source: Tensor,
    h_center: Tensor,
    ptr: Tensor,
    neighbors: Tensor,
    max_values: Tensor,
    grad_max: Tensor,
    grad_mean: Tensor,
) -> Tensor:
    """The gradient of :func:`pool` for ``h_source``."""
    backend = get_fused_backend(h_source.device)
    return backend.pool_backward(
        h_source, h_center, ptr, neighbors, max_values, grad_max, grad_mean
    )


def _save_pool_context(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs, output[0])


def _compute_edge_gradients(
    h_source: Tensor,
    h_center: Tensor,
    ptr: Tensor,
    neighbors: Tensor,
    max_values: Tensor,
    grad_max: Tensor,
    grad_mean: Tensor,
) -> Tensor:
    """:func:`pool_backward` from differentiable per-edge operations, for higher derivatives."""
    degrees, source = ptr.diff(), neighbors.long()
    target = torch.repeat_interleave(degrees, output_size=len(source))
    is_max = (h_source[source] - h_center[target] == max_values[target]).to(max_values.dtype)
    tie_counts = torch.zeros_like(max_values).index_add(0, target, is_max)
    gradients = (
        grad_mean[target] / degrees[target, None] + is_max / tie_counts[target] * grad_max[target]
    )
    return torch.zeros_like(h_source).index_add(0, source, gradients)


def _compute_pool_gradients(
    ctx: Any, grad_max: Tensor, grad_mean: Tensor
) -> tuple[Tensor | None, ...]:
    h_source, h_center, ptr, neighbors, max_values = ctx.saved_tensors
    backward = _compute_edge_gradients if torch.is_grad_enabled() else pool_backward
    grad_source = backward(h_source, h_center, ptr, neighbors, max_values, grad_max, grad_mean)
    center_signs = -ptr.diff().clamp(max=1).to(max_values.dtype).unsqueeze(1)
    return grad_source, (grad_max + grad_mean).mul_(center_signs), None, None


torch.library.register_autograd(
    "lndm::pool", _compute_pool_gradients, setup_context=_save_pool_context, lib=_LIBRARY
)
