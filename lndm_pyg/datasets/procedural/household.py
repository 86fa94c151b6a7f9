"""Random vessels and lamps."""

import numpy as np

from lndm_pyg.datasets.procedural.primitives import (
    Parts,
    ShapeSampler,
    add_mirrored,
    make_box,
    make_revolution,
    make_tube,
)


def make_vessel(rng: ShapeSampler) -> Parts:
    height, variant = rng.log_uniform(0.5, 5.5), rng.choice(4, p=[0.3, 0.25, 0.2, 0.25])
    exponent, t = rng.choice([1, 0.3, 0], p=[0.72, 0.2, 0.08]), np.linspace(0, 1, 12)
    if variant == 0:  # Cup, bowl, pot or bin
        bottom = rng.uniform(0.45, 1)
        radii = bottom + (1 - bottom) * t ** rng.uniform(0.35, 1.2)
        height = min(height, 3.2)
    elif variant == 1:  # Bottle
        shoulder, neck = rng.uniform(0.5, 0.85), rng.uniform(0.22, 0.6)
        radii = neck + (1 - neck) / (1 + np.exp((t - shoulder) * rng.uniform(14, 40)))
        height = rng.uniform(3.5, 7.5)
    elif variant == 2:  # Can, drum or closed bin
        radii = rng.uniform(0.7, 1) ** ((1 - t) * rng.bernoulli(0.5))
        radii[-2:] *= rng.uniform(0.95, 1.12)
        height = rng.uniform(0.8, 4.5)
    else:  # Vase
        radii = np.exp(
            sum(
                rng.uniform(-0.5, 0.5) / order * np.sin(np.pi * order * t + rng.uniform(0, 6))
                for order in (1, 2, 3)
            )
        )
    heights = t * height
    if variant == 0 or (variant == 3 and rng.bernoulli(0.6)):
        wall = rng.uniform(0.04, 0.12)
        radii, heights = (
            np.r_[radii, (radii[::-2] - wall).clip(0.02)],
            np.r_[heights, heights[::-2].clip(wall)],
        )
    parts = [make_revolution(radii, heights, exponent, 28)]
    if variant != 1 and height > 1.2 and rng.bernoulli(0.4):
        angles, span = np.linspace(-1.7, 1.7, 9), rng.uniform(0.22, 0.36) * height
        path = np.c_[
            radii[6] + rng.uniform(0.45, 0.8) * np.cos(angles),
            0 * angles,
            0.55 * height + span * np.sin(angles),
        ]
        handle = make_tube(path, rng.uniform(0.07, 0.14))
        parts += add_mirrored(handle) if rng.bernoulli(0.2) else [handle]
    return [
        part * [1, rng.uniform(0.5, 1) if exponent < 1 or rng.bernoulli(0.12) else 1, 1]
        for part in [np.concatenate(parts)]
    ]


def make_lamp(rng: ShapeSampler) -> Parts:
    height, foot, stem = rng.log_uniform(1, 7), rng.uniform(0.3, 0.9), rng.log_uniform(0.03, 0.15)
    parts = [
        make_revolution([foot, foot, stem], [0, 0.08, rng.uniform(0.1, 0.4)], rng.choice([1, 1, 0]))
    ]
    t, shade = np.linspace(0, 1, 9), rng.uniform(0.7, 1.6)
    span = rng.uniform(0.5, 2.5) * rng.bernoulli(0.3)
    path = np.c_[0 * t, span * t**3, height * (np.sin(t * 2) if span else t) + shade * t / 2]
    parts.append(
        make_tube(
            path,
            stem
            + rng.uniform(0, 0.5) * np.sin(np.pi * t) ** 2 * (rng.bernoulli(0.35) and not span),
            count=12,
        )
    )
    radii = 1 + (rng.uniform(0.2, 1) - 1) * t[::2] ** rng.uniform(0.7, 2.5)
    heights = (t[::2] - 0.6) * shade
    wall = make_revolution(
        np.r_[radii, radii[::-1] - 0.03],
        np.r_[heights, heights[::-1] - 0.03],
        rng.choice([1, 1, 1, 0]),
    )
    parts.append((make_box([0, 0, 0], [1.6] * 3, 1) if rng.bernoulli(0.15) else wall) + path[-1])
    return (
        [part * [1, 1, -1] for part in parts[:2]] + [parts[2] - 2 * path[-1] * [0, 0, 1]]
        if rng.bernoulli(0.25)
        else parts
    )
