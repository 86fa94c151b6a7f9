"""The adversarial losses (equations 11 and 12)."""

import torch
from torch import Tensor
from torch.nn.functional import softplus
from torch_geometric.data import Batch

from lndm_pyg.losses.settings import LossSettings
from lndm_pyg.ops import make_uniform_ptr, resample


def make_discriminator_input(generated_points: Tensor, batch: Batch) -> Tensor:
    """Return ``[2 B, N, 3]``: the targets, then the ``generated_points [B, M, 3]``.

    Both are sampled to one size in farthest-point order, so that neither size nor order
    distinguishes them.
    """
    batch_size, size = generated_points.shape[:2]
    count = min(size, 2048, int(batch.target_ptr.diff().min()))
    flat = generated_points.flatten(0, 1)
    real = batch.target[resample(batch.target, batch.target_ptr, count, random_start=True)]
    indices = resample(flat, make_uniform_ptr(batch_size, size), count, random_start=True)
    return torch.cat([real, flat.index_select(0, indices.flatten()).view(real.shape)])


def compute_generator_loss(
    chamfer_loss: Tensor, logits: Tensor | None, generated_points: Tensor, settings: LossSettings
) -> Tensor:
    """Compute equation 12, with the non-saturating form of equation 11 on ``logits [2 B]``.

    The adversarial gradient is applied to ``generated_points`` directly, so the discriminator's
    parameters receive none. Its norm is clipped to ``adversarial_limit`` times that of the
    reconstruction gradient.
    """
    reconstruction_loss = (1 - settings.adversarial) * settings.chamfer_scale * chamfer_loss
    if logits is None:
        return reconstruction_loss
    adversarial_loss = settings.adversarial * softplus(-logits.float().chunk(2)[1]).mean()
    (reconstruction_grad,) = torch.autograd.grad(
        reconstruction_loss, generated_points, retain_graph=True
    )
    (adversarial_grad,) = torch.autograd.grad(adversarial_loss, generated_points)
    max_norm = settings.adversarial_limit * reconstruction_grad.norm()
    clip_factor = (max_norm / adversarial_grad.norm().clamp(min=1e-20)).clamp(max=1)
    surrogate = ((generated_points - generated_points.detach()) * adversarial_grad).sum()
    return reconstruction_loss + adversarial_loss.detach() + surrogate * clip_factor


def compute_discriminator_loss(logits: Tensor) -> Tensor:
    real, fake = logits.float().chunk(2)
    return softplus(-real).mean() + softplus(fake).mean()
