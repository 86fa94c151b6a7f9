"""Random chairs, tables, sofas and cabinets."""

from collections.abc import Sequence

import numpy as np

from lndm_pyg.datasets.procedural.primitives import (
    Parts,
    ShapeSampler,
    add_mirrored,
    make_box,
    make_loft,
    make_revolution,
    make_tube,
    rotate_triangles,
)


def _make_base(
    rng: ShapeSampler, width: float, depth: float, height: float, probabilities: Sequence[float]
) -> Parts:
    """Four legs, sled runners, a pedestal, a star base or side panels, by the probabilities
    ``probabilities``.
    """
    variant, radius = (
        rng.choice(5, p=probabilities),
        rng.log_uniform(0.018, 0.06) * min(width, depth, 1.0),
    )
    inset, splay, exponent = (
        rng.uniform(0, 0.12) * rng.bernoulli(0.6),
        rng.uniform(0, 0.2) * height * rng.bernoulli(0.4),
        rng.choice([0, 1]),
    )
    x, y = width / 2 * (1 - inset) - radius, depth / 2 * (1 - inset) - radius
    if variant == 0:
        radii = radius * np.array(
            [1, 1, 1] if rng.bernoulli(0.6) else [1.2, rng.uniform(0.8, 1.3), rng.uniform(0.5, 0.9)]
        )
        bend = rng.uniform(0.1, 0.9) if rng.bernoulli(0.3) else 0.5
        path = [
            [x, y, height],
            [x + splay * bend, y + splay * bend, height / 2],
            [x + splay, y + splay, 0],
        ]
        parts, z = (
            add_mirrored(*add_mirrored(make_tube(path, radii, exponent)), axis=1),
            rng.uniform(0.15, 0.55) * height,
        )
        x, y = x + splay * (1 - z / height), y + splay * (1 - z / height)
        if rng.bernoulli(0.3):
            parts += add_mirrored(make_tube([[x, -y, z], [x, y, z]], 0.6 * radius, exponent))
            parts += add_mirrored(
                make_tube([[-x, y, z], [x, y, z]], 0.6 * radius, exponent), axis=1
            ) * int(rng.bernoulli(0.6))
        elif rng.bernoulli(0.15):
            parts.append(make_box([0, 0, z], [2 * x, 2 * y, radius]))
        if rng.bernoulli(0.4):
            apron = min(rng.uniform(0.06, 0.2), 0.5 * height)
            parts += add_mirrored(make_box([x, 0, height - apron / 2], [radius, 2 * y, apron]))
            parts += add_mirrored(
                make_box([0, y, height - apron / 2], [2 * x, radius, apron]), axis=1
            )
        return parts
    if variant == 1:
        corners = [[x, y, height], [x, y, radius], [x, -y, radius], [x, -y, height]]
        return add_mirrored(
            *(
                make_tube(corners[i : i + 2], 0.8 * radius, exponent)
                for i in range(rng.choice([2, 3, 3]))
            )
        )
    span = min(width, depth) * rng.uniform(0.3, 0.6)
    column = make_tube([[0, 0, 0.1 * height], [0, 0, height]], radius * rng.uniform(1.2, 2.5))
    if variant == 2:
        return [
            column,
            make_revolution(
                [span, span, radius], [0, 0.04 * height, rng.uniform(0.11, 0.3) * height], exponent
            ),
        ]
    if variant == 3:
        count, z = rng.choice([3, 4, 4, 5, 5, 5]), rng.uniform(0.08, 0.16) * height
        arm = [
            make_tube([[0, 0, z * rng.uniform(1, 2)], [0, span * 1.15, z]], radius),
            make_box([0, span * 1.1, z / 2], [z] * 3, 0.8),
        ]
        return [
            column,
            *(
                rotate_triangles(part, "z", 2 * np.pi * i / count)
                for i in range(count)
                for part in arm
            ),
        ]
    if rng.bernoulli(0.5):
        return add_mirrored(
            make_box([x, 0, height / 2], [2 * radius, depth * rng.uniform(0.7, 1), height])
        )
    post, foot = (
        make_box([x, 0, height / 2], [2 * radius, depth * rng.uniform(0.08, 0.3), height]),
        [2 * radius, depth, 2 * radius],
    )
    return [
        *add_mirrored(post, make_box([x, 0, radius], foot)),
        make_box([0, 0, height * rng.uniform(0.2, 0.7)], [2 * x, radius, 3 * radius]),
    ]


def make_chair(rng: ShapeSampler) -> Parts:
    width = rng.uniform(0.85, 1.25) if rng.bernoulli(0.88) else rng.uniform(2, 3.5)
    height, thickness = (
        rng.uniform(0.65, 1.05) if rng.bernoulli(0.9) else rng.uniform(1.2, 1.8),
        rng.log_uniform(0.03, 0.22),
    )
    rounding, radius = rng.uniform(0.15, 0.5) * rng.bernoulli(0.6), rng.log_uniform(0.02, 0.055)
    parts = _make_base(
        rng,
        width,
        1,
        height,
        (0.55, 0.12, 0.07, 0.22, 0.04) if width < 2 else (0.6, 0.1, 0, 0, 0.3),
    )
    parts.append(
        make_box(
            [0, 0, height + thickness / 2],
            [width, 1, thickness],
            rounding,
            rng.choice([rounding, 0.4, 0.9], p=[0.6, 0.3, 0.1]),
        )
    )
    if rng.bernoulli(0.08):
        return parts
    seat, length, x = height + thickness, rng.uniform(0.6, 1.4), width / 2 - radius
    gap, curve = (
        length * rng.uniform(0.1, 0.6) * rng.bernoulli(0.55),
        rng.uniform(0, 0.2) * rng.bernoulli(0.55),
    )
    xs = np.linspace(-1, 1, 9)

    def make_panel(
        bottom: float, top: float, depth: float, taper: float = 1.0, arch: float = 0.0
    ) -> np.ndarray:
        ys = -0.5 + depth / 2 + curve * (xs**2 - 0.8)
        return make_loft(
            [
                [[u * width / 2, y + side * depth / 2, seat + bottom] for side in (-1, 1)]
                + [
                    [u * width / 2 * taper, y + side * depth / 2, seat + top - arch * u**4]
                    for side in (1, -1)
                ]
                for u, y in zip(xs, ys, strict=True)
            ]
        )

    variant, back = rng.choice(3, p=[0.6, 0.2, 0.2]), []
    if variant == 0:
        back.append(
            make_panel(
                gap - 0.03,
                length,
                thickness * rng.uniform(0.5, 1.1),
                rng.uniform(0.75, 1.1),
                rng.uniform(0, 0.2) * rng.bernoulli(0.5),
            )
        )
    elif variant == 1:
        slats = np.linspace(0.25 * length, length, rng.integers(3, 6))
        back += [make_panel(top - 0.5 * (slats[1] - slats[0]), top, radius) for top in slats[1:]]
    else:
        back.append(make_panel(length - rng.uniform(0.08, 0.25), length, 1.5 * radius))
        for u in np.linspace(-1, 1, int(rng.integers(3, 7) * width) + 2)[1:-1]:
            y = -0.5 + radius + curve * (u**2 - 0.8)
            back.append(
                make_tube(
                    [[u * x, y, height], [u * x, y, seat + length - 0.03]], 0.5 * radius, count=5
                )
            )
    if variant or gap:
        post = x if variant or rng.bernoulli(0.7) else 0.04
        back += add_mirrored(
            make_tube(
                [[post, -0.5 + radius, height], [post, -0.5 + radius, seat + 0.9 * length]],
                radius,
                rng.choice([0, 1]),
            )
        )
    lean = rng.uniform(0, 0.3)
    parts += [rotate_triangles(part, "x", lean, [0, -0.5, seat]) for part in back]
    if rng.bernoulli(0.45):
        z, front = seat + rng.uniform(0.3, 0.5), rng.uniform(0.1, 0.45)
        if rng.bernoulli(0.3):
            parts += add_mirrored(
                make_box(
                    [width / 2, 0, (z + height) / 2],
                    [rng.uniform(0.05, 0.2), 1, z - height],
                    rounding,
                )
            )
        else:
            parts += add_mirrored(
                make_box(
                    [width / 2, (front - 0.55) / 2, z],
                    [rng.uniform(0.05, 0.14), front + 0.6, 0.05],
                    rounding,
                ),
                make_tube(
                    [[width / 2, front, z], [width / 2, front * rng.uniform(0.3, 1), height]],
                    radius,
                ),
            )
    return parts


def make_table(rng: ShapeSampler) -> Parts:
    width, height, thickness = (
        rng.log_uniform(1, 2.8),
        rng.log_uniform(0.45, 1.4),
        rng.log_uniform(0.02, 0.1),
    )
    exponent = rng.choice([0, 0.2, 1], p=[0.62, 0.13, 0.25])
    width = 1 if exponent == 1 and rng.bernoulli(0.7) else width
    inset = 0.75 if exponent == 1 else rng.uniform(0.85, 1)
    probabilities = (0.45, 0.02, 0.28, 0.25, 0) if width < 1.25 else (0.62, 0.1, 0.03, 0, 0.25)
    parts = [
        make_box([0, 0, height + thickness / 2], [width, 1, thickness], 0, exponent),
        *_make_base(rng, width * inset, inset, height, probabilities),
    ]
    if exponent == 0 and width > 1.5 and rng.bernoulli(0.3):
        size = np.array([rng.uniform(0.4, 0.65), 0.9, height * rng.uniform(0.3, 1)])
        drawers = make_box([width * inset / 2 - size[0] / 2, 0, height - size[2] / 2], size)
        parts += add_mirrored(drawers) if rng.bernoulli(0.4) else [drawers]
        parts += [make_box([0, -0.42, 0.7 * height], [width * inset, 0.03, 0.6 * height])] * int(
            rng.bernoulli(0.5)
        )
    return parts


def make_sofa(rng: ShapeSampler) -> Parts:
    seat_count, rounding = (
        rng.choice([1, 1, 2, 2, 3, 3, 4]),
        rng.uniform(0.1, 0.45) * rng.bernoulli(0.8),
    )
    width, feet, seat = (
        seat_count * rng.uniform(0.6, 0.85),
        rng.uniform(0.02, 0.22) * rng.bernoulli(0.75),
        rng.uniform(0.42, 0.55),
    )
    top, back, arm = (
        seat + rng.uniform(0.3, 0.65),
        rng.uniform(0.12, 0.32),
        rng.uniform(0.08, 0.3) * rng.bernoulli(0.87),
    )
    parts = [
        make_box(
            [0, 0, (feet + seat - 0.12) / 2], [width + arm, 0.97, seat - 0.12 - feet], rounding / 3
        )
    ]
    rest = make_box(
        [0, -0.5 + back / 2, (top + feet) / 2],
        [width + arm * rng.uniform(0, 2), back, top - feet],
        rounding / 2,
    )
    parts.append(
        rotate_triangles(rest, "x", rng.uniform(0, 0.2) * rng.bernoulli(0.5), [0, -0.5, feet])
    )
    count, has_pillows, lean = (
        (seat_count if rng.bernoulli(0.7) else 1),
        rng.bernoulli(0.65),
        rng.uniform(0.1, 0.35),
    )
    pillow_height = top - seat + rng.uniform(-0.05, 0.15)
    for x in (np.arange(count) + 0.5) * width / count - width / 2:
        parts.append(
            make_box([x, back / 2, seat - 0.08], [width / count, 1.03 - back, 0.2], rounding)
        )
        pillow = make_box(
            [x, -0.42 + back, seat + pillow_height / 2],
            [width / count, 0.2, pillow_height],
            rounding + 0.15,
        )
        parts += [rotate_triangles(pillow, "x", lean, [0, -0.42 + back, seat])] * int(has_pillows)
    if arm:
        x, z = (width + arm) / 2, min(seat + rng.uniform(0.1, 0.4), top)
        parts += add_mirrored(
            make_box([x, 0, (z + feet) / 2], [arm, 1, z - feet], rounding * rng.uniform(0.3, 1))
        )
        parts += add_mirrored(
            make_tube(
                [[x + 0.03, -0.48, z - 0.05], [x + 0.03, 0.5, z - 0.05]], 0.65 * arm, count=12
            )
        ) * int(rng.bernoulli(0.25))
    if seat_count > 2 and rng.bernoulli(0.25):
        length = rng.uniform(0.5, 1.4)
        parts.append(
            make_box(
                [width / 2 - 0.3, 0.4 + length / 2, (seat + feet) / 2],
                [0.8, length + 0.2, seat - feet],
                rounding / 2,
            )
        )
        parts += [
            make_box(
                [width / 2 + 0.1, length / 2, (top + feet) / 2],
                [back, length + 1, top - feet],
                rounding / 2,
            )
        ] * int(rng.bernoulli(0.5))
    if feet:
        parts += add_mirrored(
            *add_mirrored(
                make_box(
                    [width / 2 + arm / 2 - 0.06, 0.42, feet / 2 + 0.02], [0.06, 0.06, feet + 0.04]
                )
            ),
            axis=1,
        )
    return parts


def make_cabinet(rng: ShapeSampler) -> Parts:
    width, height, wall = (
        rng.log_uniform(0.8, 4),
        rng.log_uniform(0.8, 4.5),
        rng.uniform(0.03, 0.07),
    )
    feet = rng.uniform(0.08, 0.5) * rng.bernoulli(0.4)
    parts = _make_base(rng, width, 1, feet, (0.9, 0.05, 0, 0, 0.05)) if feet else []
    closed = (
        height if rng.bernoulli(0.6) else height * rng.uniform(0.2, 0.6) * rng.bernoulli(0.4) + wall
    )
    parts.append(make_box([0, 0, feet + closed / 2], [width, 1, closed]))
    overhang = rng.uniform(0, 0.12) * rng.bernoulli(0.5)
    parts.append(
        make_box([0, overhang / 2, feet + height], [width + 2 * overhang, 1 + overhang, wall])
    )
    if closed < height:
        parts += [
            make_box([x, 0, feet + height / 2], [wall, 1, height])
            for x in np.linspace(-width / 2, width / 2, rng.integers(2, 3 + int(width)))
        ]
        parts += [
            make_box([0, 0, feet + z], [width, 1, wall])
            for z in np.linspace(closed, height, rng.integers(2, 4 + int(height)))[1:-1]
        ]
        parts += [make_box([0, -0.5, feet + height / 2], [width, wall / 2, height])] * int(
            rng.bernoulli(0.7)
        )
    rows, columns, handle = (
        rng.integers(1, 5),
        rng.integers(1, 4),
        [rng.uniform(0.05, 0.3), 0.1, 0.04],
    )
    for z in (np.arange(rows) + 0.5) * closed / rows if closed > 0.3 else []:
        for x in (np.arange(columns) + 0.5) * width / columns - width / 2:
            parts += [
                make_box([x, 0.5, feet + z], [width / columns - 0.04, 0.04, closed / rows - 0.04]),
                make_box([x, 0.54, feet + z], handle),
            ]
    return parts
