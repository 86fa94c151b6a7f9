"""Random cars, airplanes and boats."""

from typing import Any

import numpy as np

from lndm_pyg.datasets.procedural.primitives import (
    Parts,
    ShapeSampler,
    add_mirrored,
    make_box,
    make_loft,
    make_superellipse,
    make_tube,
    rotate_triangles,
)


def make_car(rng: ShapeSampler) -> Parts:
    length, clearance, belt = (
        rng.uniform(2.1, 2.8),
        rng.uniform(0.08, 0.16),
        rng.uniform(0.45, 0.62),
    )
    roof, radius, ys = (
        belt + rng.uniform(0.22, 0.42),
        rng.uniform(0.16, 0.22),
        np.linspace(-1, 1, 15),
    )
    rings, ring = [], make_superellipse(rng.uniform(0.25, 0.5), 16)
    nose, tail = rng.uniform(0.1, 0.35), rng.uniform(0, 0.15)
    for y in ys:
        top = belt * (1 - (nose if y > 0 else tail) * abs(y) ** 3)
        bottom, half = clearance + 0.08 * y**8, 0.5 * (1 - 0.25 * y**8)
        rings.append(
            np.c_[
                ring[:, 0] * half,
                np.full(16, y * length / 2),
                (top + bottom + ring[:, 1] * (top - bottom)) / 2,
            ]
        )
    front, rear = (
        rng.uniform(0.35, 0.7),
        rng.choice(
            [rng.uniform(-0.97, -0.9), rng.uniform(-0.8, -0.6), rng.uniform(-0.3, -0.1)],
            p=[0.45, 0.45, 0.1],
        ),
    )
    slopes, narrowing = (
        [rng.uniform(0.2, 0.4), rng.uniform(0.05, 0.35) * (rear < -0.5) + 0.03],
        rng.uniform(0.08, 0.16),
    )
    cabin, ring = [], make_superellipse(0.3, 16)
    for u, z in ((0, belt - 0.08), (0.85, roof - 0.04), (1.15, roof)):
        high, low = front - slopes[0] * u, rear + slopes[1] * u
        cabin.append(
            np.c_[
                ring[:, 0] * (0.48 - narrowing * u),
                (high + low + ring[:, 1] * (high - low)) * length / 4,
                np.full(16, z),
            ]
        )
    parts = [
        make_loft(rings),
        make_loft(cabin),
        *add_mirrored(
            make_box([0.53, (front - 0.15) * length / 2, belt + 0.02], [0.12, 0.05, 0.07])
        ),
    ]
    for y in (rng.uniform(0.28, 0.34) * length, -rng.uniform(0.26, 0.32) * length):
        parts += add_mirrored(make_tube([[0.38, y, radius], [0.51, y, radius]], radius, count=16))
    return parts


def _make_wing(
    root: Any, span: float, chord: float, sweep: float, taper: float, rise: float
) -> np.ndarray:
    section = make_superellipse(1, 8) * [0.5, 0.05]
    return (
        make_loft(
            [
                np.c_[
                    np.full(8, t * span),
                    section * chord * (1 + t * (taper - 1)) + [-t * sweep, t * rise],
                ]
                for t in (0, 1)
            ]
        )
        + root
    )


def make_airplane(rng: ShapeSampler) -> Parts:
    radius, t = rng.uniform(0.035, 0.075), np.linspace(0, 1, 14)
    radii = radius * np.minimum(
        1,
        np.minimum(
            (t / rng.uniform(0.2, 0.45) + 0.05) ** 0.7, ((1.005 - t) / rng.uniform(0.1, 0.3)) ** 0.5
        ),
    )
    parts = [
        make_tube(np.c_[0 * t, t - 0.5, 0.5 * radius * (1 - t / 0.3).clip(0)], radii, count=12)
    ]
    span, chord, sweep = rng.uniform(0.3, 0.62), rng.uniform(0.14, 0.4), rng.uniform(0, 0.6)
    root, rise = (
        np.array([0, rng.uniform(-0.1, 0.15), radius * rng.uniform(-0.6, 0.7)]),
        rng.uniform(0, 0.1),
    )
    parts += add_mirrored(
        _make_wing(root, span, chord, sweep * span, rng.uniform(0.15, 0.7), rise * span)
    )
    fin = rng.uniform(0.12, 0.22)
    parts.append(
        rotate_triangles(
            _make_wing([0, 0, 0], fin, rng.uniform(0.12, 0.2), 0.1, 0.4, 0), "y", -np.pi / 2
        )
        + [0, -0.39, 0]
    )
    parts += add_mirrored(
        _make_wing(
            [0, -0.45, fin if rng.bernoulli(0.2) else 0.02],
            rng.uniform(0.12, 0.22),
            0.11,
            0.15 * sweep,
            0.4,
            0.01,
        )
    )
    for u in ([], [0.35], [0.35], [0.3, 0.58])[rng.integers(4)]:
        center = root + [u * span, -u * span * sweep + 0.35 * chord, u * span * rise - 0.03]
        parts += add_mirrored(
            make_tube([center - [0, 0.06, 0], center + [0, 0.05, 0]], [0.018, 0.027], count=10)
        )
    return parts


def make_boat(rng: ShapeSampler) -> Parts:
    beam, draft, t = rng.log_uniform(0.06, 0.18), rng.uniform(0.05, 0.14), np.linspace(0, 1, 10)
    halves, sheer = (
        beam * np.minimum(1 - t ** rng.uniform(2, 5) + 0.02, rng.uniform(0.5, 1) + 2 * t),
        rng.uniform(0, 0.5),
    )
    section = np.array(
        [[-1, 0], [-0.9, -0.5], [-0.55, -0.9], [0, -1], [0.55, -0.9], [0.9, -0.5], [1, 0]]
    )
    parts = [
        make_loft(
            [
                np.c_[
                    section[:, 0] * half,
                    u - 0.5 + 0.08 * section[:, 1] * u**3,
                    draft * (section[:, 1] + sheer * u**2 * (1 + section[:, 1])),
                ]
                for u, half in zip(t, halves, strict=True)
            ]
        )
    ]
    size, center = (
        np.array([1.4 * beam, rng.uniform(0.2, 0.55), rng.uniform(0.04, 0.09)]),
        np.array([0, rng.uniform(-0.2, 0.05), 0.0]),
    )
    for _ in range(rng.integers(0, 4)):
        parts.append(make_box(center + [0, 0, size[2] / 2], size, 0.3 * rng.bernoulli(0.4)))
        center, size = (
            center + [0, rng.uniform(-0.04, 0.04), size[2]],
            size * rng.uniform(0.55, 0.9, 3),
        )
    return parts + [
        make_tube([[0, y, 0], [0, y, rng.log_uniform(0.12, 0.8)]], 0.006, count=5)
        for y in rng.uniform(-0.3, 0.25, rng.integers(0, 3))
    ]
