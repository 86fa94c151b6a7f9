"""FPS and kNN on ragged batches as operators with data-dependent sizes, for ``torch.export``."""

import torch
from torch import Tensor

from lndm_pyg.ops.kernels import register_operator
from lndm_pyg.ops.neighbors import knn
from lndm_pyg.ops.sampling import fps


def _make_dynamic_indices(like: Tensor, *leading_sizes: int) -> Tensor:
    size = torch.library.get_ctx().new_dynamic_size(min=2)
    return like.new_empty(*leading_sizes, size, dtype=torch.long)


@register_operator(lambda pos, *_: _make_dynamic_indices(pos))
def ragged_fps(pos: Tensor, batch: Tensor | None, ratio: float, random_start: bool) -> Tensor:
    return fps(pos, batch, ratio, random_start)


@register_operator(lambda x, *_: _make_dynamic_indices(x, 2))
def ragged_knn(
    x: Tensor, y: Tensor, k: int, batch_x: Tensor | None, batch_y: Tensor | None
) -> Tensor:
    return knn(x, y, k, batch_x, batch_y)
