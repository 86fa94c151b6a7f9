"""Distances between clouds, in the conventions of the published tables."""

from lndm_pyg.metrics.chamfer import (
    chamfer_distance,
    compute_nearest_offsets,
    f_score,
    reduce_chamfer,
    reduce_f_score,
)
from lndm_pyg.metrics.density import (
    density_aware_chamfer_distance,
    reduce_density_aware,
    unidirectional_chamfer_distance,
    unidirectional_hausdorff_distance,
)
from lndm_pyg.metrics.emd import earth_movers_distance
from lndm_pyg.metrics.mmd import minimal_matching_distance
from lndm_pyg.metrics.tracks import consistency, fidelity
from lndm_pyg.metrics.unseen import UNSEEN_THRESHOLD, unseen_f_score

__all__ = [
    "UNSEEN_THRESHOLD",
    "chamfer_distance",
    "compute_nearest_offsets",
    "consistency",
    "density_aware_chamfer_distance",
    "earth_movers_distance",
    "f_score",
    "fidelity",
    "minimal_matching_distance",
    "reduce_chamfer",
    "reduce_density_aware",
    "reduce_f_score",
    "unidirectional_chamfer_distance",
    "unidirectional_hausdorff_distance",
    "unseen_f_score",
]
