"""Random meshes of everyday objects, as triangles ``[F, 3, 3]``: x sideways, y forward, z up."""

import numpy as np

from lndm_pyg.datasets.procedural import freeform, furniture, household, vehicles
from lndm_pyg.datasets.procedural.primitives import ShapeSampler
from lndm_pyg.errors import InputError

# Each family's generator and sampling weight.
_FAMILIES = {
    "chair": (furniture.make_chair, 18),
    "table": (furniture.make_table, 12),
    "sofa": (furniture.make_sofa, 11),
    "cabinet": (furniture.make_cabinet, 6),
    "container": (household.make_vessel, 12),
    "lamp": (household.make_lamp, 5),
    "vehicle": (vehicles.make_car, 14),
    "aircraft": (vehicles.make_airplane, 6),
    "boat": (vehicles.make_boat, 4),
    "animal": (freeform.make_figure, 7),
    "statue": (freeform.make_sculpture, 10),
    "other": (freeform.make_assembly, 16),
}
FAMILY_WEIGHTS = {family: weight for family, (_, weight) in _FAMILIES.items()}


def generate_mesh(family: str, rng: np.random.Generator) -> np.ndarray:
    return np.concatenate(_FAMILIES[family][0](ShapeSampler(rng.bit_generator)))


def normalize_mesh(triangles: np.ndarray) -> np.ndarray:
    """Center the bounding box, and scale its diagonal to 1."""
    low, high = triangles.min((0, 1)), triangles.max((0, 1))
    if not (high > low).any():
        raise InputError("all vertices coincide")
    return (triangles - (low + high) / 2) / np.linalg.norm(high - low)


def deform_mesh(triangles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Warp each axis of a centered mesh monotonically, then stretch it.

    Reflection symmetry and axis-aligned planes are preserved.
    """
    half_extent = np.abs(triangles).max((0, 1)) + 1e-6
    unit = triangles / half_extent
    unit = unit + rng.uniform(-0.13, 0.13, 3) * np.sin(np.pi * unit)
    unit[..., 2] += rng.uniform(-0.25, 0.25) * (1 - unit[..., 2] ** 2)
    if rng.random() < 0.2:
        unit[..., :2] *= 1 + rng.uniform(-0.2, 0.2) * unit[..., 2:]
    stretch = np.exp(rng.uniform(-0.3, 0.3, 3))
    if rng.random() < 0.6:  # Keeps round shapes round.
        stretch[1] = stretch[0]
    return unit * half_extent * stretch
