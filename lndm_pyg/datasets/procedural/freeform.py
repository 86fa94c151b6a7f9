"""Random figures, sculptures and assemblies of primitives."""

from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter, label
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes

from lndm_pyg.datasets.procedural.primitives import (
    Parts,
    ShapeSampler,
    add_mirrored,
    make_box,
    make_revolution,
    make_tube,
)


def _make_blob(rng: ShapeSampler, center: Any, size: Any, roughness: float) -> np.ndarray:
    sphere = make_revolution(
        np.cos(np.linspace(-1.5, 1.5, 12)), np.sin(np.linspace(-1.5, 1.5, 12)), 1, 18
    )
    waves = np.sin(sphere @ rng.normal(0, 2, (3, 6)) + rng.uniform(0, 6, 6)).sum(-1, keepdims=True)
    return sphere * np.exp(roughness * waves) * np.divide(size, 2) + center


def make_figure(rng: ShapeSampler) -> Parts:
    """A smooth body with a head and symmetric limbs."""
    size = np.array([1, rng.log_uniform(0.8, 2.4), rng.log_uniform(0.8, 1.8)])
    head, neck = rng.uniform(0.4, 1.1), size * [0, rng.uniform(0, 0.5), rng.uniform(0.25, 0.6)]
    parts = [
        _make_blob(rng, [0, 0, 0], size, rng.uniform(0, 0.07)),
        _make_blob(rng, neck, head * rng.uniform(0.8, 1.3, 3), rng.uniform(0, 0.06)),
    ]
    for _ in range(rng.integers(1, 5)):
        start = neck if rng.bernoulli(0.3) else size * rng.uniform(-0.33, 0.33, 3)
        direction = rng.normal(0, 0.35, 3) + [0.2, 0, 0.7 if start is neck else -0.7]
        path = (
            start
            + np.outer(np.linspace(0, 1, 6), direction * rng.uniform(0.7, 1.5))
            + np.outer(np.linspace(0, 1, 6) ** 2, rng.normal(0, 0.2, 3))
        )
        parts += add_mirrored(
            make_tube(
                path, rng.uniform(0.1, 0.28) * np.array([1, 1.05, 0.95, 0.85, 0.7, 0.3]), count=10
            )
        )
    return parts


def make_sculpture(rng: ShapeSampler) -> Parts:
    """Curved limbs of varying thickness, blended into one rough surface; sometimes symmetric, or on
    a plinth.
    """
    spheres, t, flatness = np.zeros((1, 4)), np.linspace(0, 1, 16)[:, None], rng.uniform(0.15, 1)
    for index in range(rng.integers(1, 8)):
        start = spheres[rng.integers(len(spheres))]
        radius = start[3] * rng.uniform(0.35, 0.9) if index else rng.log_uniform(0.12, 0.5)
        waves = sum(
            rng.normal(0, 0.3 / order, 3) * np.sin(np.pi * order * t) for order in (1, 2, 3)
        ) * rng.uniform(0, 1.5)
        path = (t * rng.normal(0, 0.7, 3) + waves) * (
            [flatness, 1, 1] if index == 0 else rng.uniform(0.25, 0.8)
        )
        radii = radius * np.exp(
            rng.uniform(-0.9, 0.2) * t
            + rng.uniform(0, 0.3) * np.sin(rng.uniform(3, 12) * t + rng.uniform(0, 6))
        )
        spheres = np.r_[spheres[: len(spheres) * bool(index)], np.c_[start[:3] + path, radii]]
    if rng.bernoulli(0.45):
        spheres = np.r_[spheres, spheres * [-1, 1, 1, 1]]
    low, high = (spheres[:, :3] - spheres[:, 3:]).min(0), (spheres[:, :3] + spheres[:, 3:]).max(0)
    step = np.linalg.norm(high - low) / 52
    axes = [
        np.arange(a - 3 * step, b + 3 * step, step, dtype=np.float32)
        for a, b in zip(low, high, strict=True)
    ]
    field = np.full([len(axis) for axis in axes], np.inf, np.float32)
    for x, y, z, radius in spheres.astype(np.float32):
        squares = (
            ((axes[0] - x) ** 2)[:, None, None] + ((axes[1] - y) ** 2)[:, None] + (axes[2] - z) ** 2
        )
        np.minimum(field, np.sqrt(squares) - max(radius, 1.2 * step), out=field)
    noise = gaussian_filter(rng.normal(size=field.shape), rng.uniform(0.8, 2.5))
    field = gaussian_filter(
        field, rng.uniform(0.3, 0.9)
    ) + noise / noise.std() * step * rng.uniform(0, 0.4)
    labels = label(field < 0)[0]
    field[(labels > 0) & (labels != np.bincount(labels[labels > 0]).argmax())] = step
    floor = int(rng.uniform(0, 0.25) * field.shape[2]) * rng.bernoulli(0.4)
    vertices, faces, _, _ = marching_cubes(
        np.pad(field[..., floor:], 1, constant_values=3 * step), 0
    )
    parts = [vertices[faces]]
    if rng.bernoulli(0.15):
        low, high = vertices.min(0), vertices.max(0)
        size = np.r_[(high - low)[:2] * rng.uniform(0.6, 1.1), rng.uniform(1, 6)]
        parts.append(make_box(np.r_[(low + high)[:2] / 2, low[2]], size, 0, rng.choice([0, 1])))
    return parts


def make_assembly(rng: ShapeSampler) -> Parts:
    """One primitive, or several that touch; often symmetric."""
    parts, anchor, is_aligned = [], np.zeros(3), rng.bernoulli(0.75)
    for index in range(rng.choice([1, 1, 1, 2, 3, 4, 6, 9])):
        size, variant = (
            rng.log_uniform(0.2, 1, 3) * (rng.uniform(0.4, 1) if index else 1),
            rng.choice(5, p=[0.35, 0.25, 0.22, 0.08, 0.1]),
        )
        if variant == 2:
            part = np.roll(
                make_revolution([1, rng.choice([1, 1, rng.uniform(0, 1)])], [-1, 1])
                * size[[0, 0, 1]]
                / 2,
                rng.integers(3),
                -1,
            )
        elif variant == 3:
            part = make_tube(
                np.cumsum(np.cumsum(rng.normal(0, 0.04, (8, 3)), 0), 0), rng.log_uniform(0.02, 0.15)
            )
        else:
            part = (
                _make_blob(rng, 0, size, rng.uniform(0, 0.12))
                if variant == 4
                else make_box(0, size, rng.uniform(0.05, 0.5) * variant)
            )
        part = (
            part
            if is_aligned or not index
            else part @ Rotation.random(random_state=rng).as_matrix()
        ) + anchor
        parts.append(part)
        parent = parts[rng.integers(len(parts))]
        anchor = parent[rng.integers(len(parent))].mean(0) * np.where(rng.random(3) < 0.4, 0, 1)
    return add_mirrored(*parts) if len(parts) > 1 and rng.bernoulli(0.6) else parts
