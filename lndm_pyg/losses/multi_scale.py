"""Chamfer losses over a network's stages."""

import torch
from torch import Tensor
from torch_geometric.data import Batch

from lndm_pyg.losses.settings import LossSettings
from lndm_pyg.losses.sinkhorn import sinkhorn_distance
from lndm_pyg.metrics import compute_nearest_offsets, reduce_chamfer
from lndm_pyg.ops import make_uniform_ptr, resample


def get_stage_weight(progress: float) -> float:
    """Return the paper's alpha, whose steps at epochs 20 and 80 of 400 are scaled to the run."""
    return 0.01 if progress < 20 / 400 else 0.05 if progress < 80 / 400 else 0.1


def _compute_chamfer(stage: Tensor, target: Tensor, target_ptr: Tensor, squared: bool) -> Tensor:
    ptr = make_uniform_ptr(*stage.shape[:2])
    return reduce_chamfer(
        compute_nearest_offsets(stage.flatten(0, 1), target, ptr, target_ptr), squared
    )


def _average_in_dataset_unit(distances: Tensor, batch: Batch, squared: bool) -> Tensor:
    """Apply ``batch.scale [B]``, so that a small scan of a large shape does not dominate."""
    return (distances * batch.scale ** (1 + squared) if "scale" in batch else distances).mean()


def compute_multi_scale_loss(
    stages: list[Tensor], batch: Batch, settings: LossSettings, progress: float
) -> Tensor:
    """Compute ``CD(P1) + a CD(P2) + 2a CD(P3)``, against FPS subsets of the target for P2 and P3.

    These are the paper's equations 9 and 10.

    Args:
        stages: Clouds ``[B, N, 3]`` from coarse to fine.
        batch: Has ``target`` and ``target_ptr``.
        progress: The completed fraction of the run.
    """
    *coarse_stages, fine_stage = stages
    total = _compute_chamfer(fine_stage, batch.target, batch.target_ptr, settings.squared)
    if coarse_stages:
        max_size = max(stage.size(1) for stage in coarse_stages)
        indices = resample(batch.target, batch.target_ptr, max_size, random_start=True)
        for level, stage in enumerate(reversed(coarse_stages), 1):
            weight = level * get_stage_weight(progress) if settings.stage_weights == "alpha" else 1
            subset = batch.target.index_select(0, indices[:, : stage.size(1)].flatten())
            ptr = make_uniform_ptr(*stage.shape[:2])
            total = total + weight * _compute_chamfer(stage, subset, ptr, settings.squared)
        if settings.even:
            total = total + settings.even * sinkhorn_distance(stage, subset.view(stage.shape))
    return _average_in_dataset_unit(total, batch, settings.squared)


def compute_whole_target_loss(stages: list[Tensor], batch: Batch, settings: LossSettings) -> Tensor:
    """Sum the Chamfer distances of all ``stages [B, N, 3]`` to the whole target."""
    distances = [
        _compute_chamfer(stage, batch.target, batch.target_ptr, settings.squared)
        for stage in stages
    ]
    return _average_in_dataset_unit(torch.stack(distances).sum(0), batch, settings.squared)


def compute_input_distance(points: Tensor, batch: Batch, settings: LossSettings) -> Tensor:
    """Compute the mean distance from the input to ``points [B, N, 3]``."""
    ptr = make_uniform_ptr(*points.shape[:2])
    offsets = compute_nearest_offsets(batch.pos, points.flatten(0, 1), batch.ptr, ptr, both=False)
    return _average_in_dataset_unit(
        reduce_chamfer(offsets, settings.squared), batch, settings.squared
    )
