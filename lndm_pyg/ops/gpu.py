"""Tensor code shared by the GPU backends. None of it synchronizes with the device."""

import torch
from torch import Tensor

from lndm_pyg.errors import InputError
from lndm_pyg.ops.clouds import ptr_to_batch


def copy_to_device(values: Tensor, like: Tensor) -> Tensor:
    return values.to(like.device, non_blocking=True)


def repeat_samples(
    sample_indices: Tensor, sample_ptr: Tensor, ptr: Tensor, out_ptr: Tensor, total: int
) -> Tensor:
    """Truncate or cyclically repeat each cloud's samples to the counts in ``out_ptr``."""
    if torch.equal(sample_ptr, out_ptr) and bool((out_ptr.diff() <= ptr.diff()).all()):
        return sample_indices
    batch = ptr_to_batch(out_ptr, total, out_ptr.device)
    offsets = (torch.arange(total, device="cpu") - out_ptr[batch]) % ptr.diff()[batch]
    return sample_indices[copy_to_device(sample_ptr[batch] + offsets, sample_indices)]


def group_edges(
    source: Tensor, target: Tensor, num_sources: int, num_centers: int
) -> tuple[Tensor, Tensor]:
    valid = ((source >= 0) & (source < num_sources) & (target >= 0) & (target < num_centers)).all()
    message = f"edge_index points outside its {num_sources} source and {num_centers} target nodes"
    if source.is_cuda:
        torch._assert_async(valid, message)  # As indexing does on a GPU.
    elif not valid:
        raise InputError(message)
    target, order = target.int().sort(stable=True)
    bounds = torch.arange(num_centers + 1, dtype=torch.int32, device=target.device)
    return torch.searchsorted(target, bounds), source.int()[order]
