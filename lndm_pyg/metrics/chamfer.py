"""Chamfer distance and F-score, on one nearest-neighbor search."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor

from lndm_pyg.errors import InputError
from lndm_pyg.ops import (
    batch_to_ptr,
    find_nearest,
    get_cloud_sizes,
    get_direct_backend,
    make_paired_ptrs,
    make_uniform_ptr,
    ptr_to_batch,
    validate_points,
)

Direction = Literal["both", "x_to_y", "y_to_x"]
Reduction = Literal["mean", "none"]
_MAX_AMBIGUOUS_DIMENSIONS = 3  # Three points in more dimensions are taken for a transposed cloud.


class NearestOffsets(NamedTuple):
    """The offsets ``[N, D]`` from points to their nearest in another batch, and its ``ptr``."""

    offsets: Tensor
    ptr: Tensor
    indices: Tensor  # [N], of the nearest points.

    def mean(self, values: Tensor) -> Tensor:
        """Average a value per point ``[N]`` within each cloud, giving ``[B]``."""
        if not torch.compiler.is_compiling() and len(set(get_cloud_sizes(self.ptr))) == 1:
            return values.view(self.ptr.size(0) - 1, -1).mean(1)
        sizes = self.ptr.diff()
        # Sequential float32 summation would lose precision on a large cloud.
        promoted = values if values.is_mps else values.double()
        batch = ptr_to_batch(self.ptr, len(values), values.device)
        sums = promoted.new_zeros(len(sizes)).index_add(0, batch, promoted)
        return (sums / sizes.to(values.device, non_blocking=True)).to(values.dtype)

    def compute_lengths(self) -> Tensor:
        """``[N]``. The norm's gradient at zero is zero, where a square root's is infinite."""
        return torch.linalg.vector_norm(self.offsets, dim=1)

    def compute_mean_distance(self, squared: bool) -> Tensor:
        """The mean distance ``[B]`` of each cloud."""
        return self.mean(self.compute_lengths().square() if squared else self.compute_lengths())

    def compute_inlier_fraction(self, threshold: float) -> Tensor:
        return self.mean((self.compute_lengths() < threshold).to(self.offsets.dtype))


def compute_nearest_offsets(
    x: Tensor, y: Tensor, ptr_x: Tensor, ptr_y: Tensor, both: bool = True
) -> list[NearestOffsets]:
    """Return the offsets from ``x [N, D]`` to ``y [M, D]``, and if ``both``, the reverse."""
    dtype = torch.promote_types(torch.promote_types(x.dtype, y.dtype), torch.float32)
    x, y = x.to(dtype), y.to(dtype)
    y_indices, x_indices = find_nearest(x, y, ptr_x, ptr_y, both)
    nearest_offsets = [NearestOffsets(x - y.index_select(0, y_indices), ptr_x, y_indices)]
    return (
        [*nearest_offsets, NearestOffsets(y - x.index_select(0, x_indices), ptr_y, x_indices)]
        if both
        else nearest_offsets
    )


def _combine_distances(means: Sequence[Any], squared: bool) -> Any:
    """CD-L2 sums the two directions, and CD-L1 averages them."""
    total = sum(means[1:], means[0])
    return total if squared else total / len(means)


def _compute_harmonic_mean(precision: Any, recall: Any) -> Any:
    return 2 * precision * recall / (precision + recall + 1e-30)


def reduce_chamfer(nearest_offsets: list[NearestOffsets], squared: bool) -> Tensor:
    """Return CD-L2 or CD-L1, as ``[B]``."""
    means = [direction.compute_mean_distance(squared) for direction in nearest_offsets]
    return _combine_distances(means, squared)


def reduce_f_score(nearest_offsets: list[NearestOffsets], threshold: float = 0.01) -> Tensor:
    return _compute_harmonic_mean(
        *(direction.compute_inlier_fraction(threshold) for direction in nearest_offsets)
    )


def _measure_small_pair(x: Tensor, y: Tensor, threshold: float) -> Any:
    """Return each direction's mean distance, mean squared distance and inlier fraction.

    This is one compiled call for two small clouds without gradients, and ``None`` otherwise.
    """
    measure = getattr(get_direct_backend(x), "measure_small_pair", None)
    return measure and measure(x, y, threshold)


def _make_score(value: float) -> Tensor:
    return torch.from_numpy(np.array(value, np.float32))


def _flatten_batch(pos: Tensor, batch: Tensor | None, name: str) -> tuple[Tensor, Tensor | None]:
    if isinstance(pos, Tensor) and pos.dim() == 3 and batch is None:
        if pos.size(1) == 3 and pos.size(2) > _MAX_AMBIGUOUS_DIMENSIONS:
            raise InputError(
                f"{name} has shape {list(pos.shape)}, which looks like [B, 3, N]; "
                "the layout must be [B, N, 3]"
            )
        batch = ptr_to_batch(make_uniform_ptr(*pos.shape[:2]), pos.shape[:2].numel(), pos.device)
        pos = pos.flatten(0, 1)
    if validate_points(pos, name).shape != pos.shape:
        raise InputError(f"{name} must have shape [points, dimensions], not {list(pos.shape)}")
    if batch is None and pos.size(0) == 3 and pos.size(1) > _MAX_AMBIGUOUS_DIMENSIONS:
        raise InputError(f"{name} has shape {list(pos.shape)}; the layout must be [N, 3]")
    return pos, batch


def _check_nonempty(ptr: Tensor, name: str) -> None:
    if 0 in (sizes := get_cloud_sizes(ptr)):
        raise InputError(f"{name}: cloud {sizes.index(0)} of the batch is empty")


def split_clouds(
    pos: Tensor,
    batch: Tensor | None,
    name: str,
    count: int | None = None,
    allow_empty: bool = False,
) -> tuple[Tensor, ...]:
    """Validate a batch of ``count`` clouds, and split it into one tensor ``[N, D]`` per cloud."""
    pos, batch = _flatten_batch(pos, batch, name)
    ptr = batch_to_ptr(batch, len(pos), count, f"batch_{name}")
    if count not in (None, len(ptr) - 1):
        raise InputError(f"batch_{name} is required for a batch of {count} clouds")
    if not allow_empty:
        _check_nonempty(ptr, name)
    return pos.split(get_cloud_sizes(ptr))


def validate_and_match(
    x: Tensor, y: Tensor, batch_x: Tensor | None, batch_y: Tensor | None, both: bool
) -> list[NearestOffsets]:
    (x, batch_x), (y, batch_y) = _flatten_batch(x, batch_x, "x"), _flatten_batch(y, batch_y, "y")
    ptr_x, ptr_y = make_paired_ptrs(x, y, batch_x, batch_y, None)
    _check_nonempty(ptr_x, "x")
    _check_nonempty(ptr_y, "y")
    return compute_nearest_offsets(x, y, ptr_x, ptr_y, both)


def reduce_scores(scores: Tensor, reduction: Reduction) -> Tensor:
    if reduction not in get_args(Reduction):
        raise InputError(f"reduction must be one of {get_args(Reduction)}, not {reduction!r}")
    return scores.mean() if reduction == "mean" else scores


def chamfer_distance(
    x: Tensor,
    y: Tensor,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    squared: bool = True,
    direction: Direction = "both",
    reduction: Reduction = "mean",
) -> Tensor:
    """The Chamfer distance between two batches of clouds, with gradients for both.

    Args:
        x: Points ``[N, D]``, or ``[B, N, D]`` without a batch vector.
        y: Points ``[M, D]``, or ``[B, M, D]`` without a batch vector.
        batch_x: The sorted cloud index ``[N]`` of each point of ``x``.
        batch_y: The same for ``y``.
        squared: True gives CD-L2, the sum of the two directions' mean squared distances.
            False gives CD-L1, half the sum of their mean Euclidean distances.
        direction: One direction gives that mean alone, never halved.
        reduction: ``"mean"`` over the batch, or ``"none"`` for a value ``[B]`` per cloud.
    """
    if (
        batch_x is batch_y is None
        and (direction, reduction) == ("both", "mean")
        and (means := _measure_small_pair(x, y, 0.0))
    ):
        column = 1 if squared else 0
        return _make_score(_combine_distances((means[0][column], means[1][column]), squared))
    if direction not in get_args(Direction):
        raise InputError(f"direction must be one of {get_args(Direction)}, not {direction!r}")
    if direction == "y_to_x":
        x, y, batch_x, batch_y = y, x, batch_y, batch_x
    nearest_offsets = validate_and_match(x, y, batch_x, batch_y, direction == "both")
    return reduce_scores(reduce_chamfer(nearest_offsets, squared), reduction)


def f_score(
    x: Tensor,
    y: Tensor,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    threshold: float = 0.01,
    reduction: Reduction = "mean",
) -> Tensor:
    """The harmonic mean of precision and recall. An inlier has a distance below ``threshold``.

    The other arguments are those of :func:`chamfer_distance`.
    """
    if (
        batch_x is batch_y is None
        and reduction == "mean"
        and (means := _measure_small_pair(x, y, float(threshold)))
    ):
        return _make_score(_compute_harmonic_mean(means[0][2], means[1][2]))
    return reduce_scores(
        reduce_f_score(validate_and_match(x, y, batch_x, batch_y, True), threshold), reduction
    )
