"""Directions and rotation matrices.

A matrix has its axes as columns: ``local = points @ matrix``.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator
from torch import Tensor

from lndm_pyg.errors import InputError

Direction = str | Sequence[float] | np.ndarray | Tensor
_AXES = {
    sign + name: (-1 if sign == "-" else 1) * axis + 0.0
    for sign in ("", "+", "-")
    for name, axis in zip("xyz", np.eye(3), strict=True)
}


def parse_vector(value: Any, name: str) -> np.ndarray:
    """Convert three numbers, or a string such as ``"0,1.5,2"``, to a float64 array ``[3]``."""
    items = value.numpy(force=True) if isinstance(value, Tensor) else value
    try:
        vector = np.array(items.split(",") if isinstance(items, str) else items, float).reshape(3)
    except (TypeError, ValueError):
        vector = np.full(3, np.nan)
    if not np.isfinite(vector).all():
        raise InputError(f"{name} must be three finite numbers, not {value!r}")
    return vector


def parse_direction(up: Direction) -> np.ndarray:
    """Convert a signed axis such as ``"-y"``, or a vector, to a unit vector ``[3]``."""
    if isinstance(up, str) and "," not in up:
        if up.lower() not in _AXES:
            raise InputError(f"up must be x, y, z, -x, -y, -z or a vector, not {up!r}")
        return _AXES[up.lower()].copy()
    vector = parse_vector(up, "up")
    if not vector.any():
        raise InputError("up must not be the zero vector")
    vector /= np.abs(vector).max()  # Avoids overflow and underflow in the norm.
    return vector / np.linalg.norm(vector)


def format_direction(up: Direction) -> str:
    """Return the canonical string for ``up``: a signed axis if it is one, otherwise ``X,Y,Z``."""
    vector = parse_direction(up)
    names = (name for name, axis in _AXES.items() if (axis == vector).all())
    return next(names, ",".join(f"{value:.6g}" for value in vector))


def _validate_up_setting(up: Any) -> str:
    vector = parse_direction(up)
    # Strings are kept verbatim, since formatting a vector twice can change its last digit.
    return up if isinstance(up, str) else format_direction(vector)


UpSetting = Annotated[str, BeforeValidator(_validate_up_setting)]


def get_z_up_rotation(up: Direction) -> np.ndarray:
    """Return the rotation ``[3, 3]`` that maps ``up`` to z. For x, y and z, it is a permutation."""
    return _compute_z_up_rotation(*parse_direction(up).tolist()).copy()


@lru_cache(maxsize=16)
def _compute_z_up_rotation(*up: float) -> np.ndarray:
    z_axis = np.array(up)
    x_axis = np.eye(3)[(np.abs(z_axis).argmax() + 1) % 3]
    x_axis -= (x_axis @ z_axis) * z_axis
    x_axis /= np.linalg.norm(x_axis)
    return np.stack([x_axis, np.cross(z_axis, x_axis), z_axis], axis=1)


def make_z_rotation(angle: float) -> np.ndarray:
    """Return the axes ``[3, 3]`` rotated by ``angle`` radians about z."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def sample_direction(rng: np.random.Generator) -> np.ndarray:
    """Sample a unit vector ``[3]`` uniformly."""
    direction = rng.normal(size=3)
    return direction / np.linalg.norm(direction)
