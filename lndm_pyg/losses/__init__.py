"""Training losses."""

from lndm_pyg.losses.adversarial import (
    compute_discriminator_loss,
    compute_generator_loss,
    make_discriminator_input,
)
from lndm_pyg.losses.multi_scale import (
    compute_input_distance,
    compute_multi_scale_loss,
    compute_whole_target_loss,
)
from lndm_pyg.losses.settings import LossSettings
from lndm_pyg.losses.sinkhorn import sinkhorn_distance
from lndm_pyg.losses.surface import (
    compute_occupancy_loss,
    compute_seed_loss,
    compute_surface_losses,
)

__all__ = [
    "LossSettings",
    "compute_discriminator_loss",
    "compute_generator_loss",
    "compute_input_distance",
    "compute_multi_scale_loss",
    "compute_occupancy_loss",
    "compute_seed_loss",
    "compute_surface_losses",
    "compute_whole_target_loss",
    "make_discriminator_input",
    "sinkhorn_distance",
]
