"""The artifacts of real depth sensors, one function each.

An image is float32 ``[IMAGE_SIZE, IMAGE_SIZE]``. It holds the depth relative to the center of a
shape with a diagonal of 1, and ``BACKGROUND`` where there is no measurement.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter, uniform_filter

IMAGE_SIZE = 160
BACKGROUND = np.float32(4)
PIXEL_SIZE = 1.1 / IMAGE_SIZE
PIXEL_CENTERS = (np.arange(IMAGE_SIZE) - (IMAGE_SIZE - 1) / 2) * PIXEL_SIZE
_EDGE_DEPTH = 0.05  # The smallest depth discontinuity that counts as an edge.

Artifact = Callable[[np.ndarray, np.random.Generator], np.ndarray]


@cache
def _make_upsampling_matrix(cell_count: int) -> np.ndarray:
    positions = (np.arange(IMAGE_SIZE) + 0.5) * cell_count / IMAGE_SIZE - 0.5
    distances = np.abs(positions.clip(0, cell_count - 1)[:, None] - np.arange(cell_count))
    return (1 - distances).clip(0).astype(np.float32)


def _sample_smooth_noise(cell_count: int, rng: np.random.Generator) -> np.ndarray:
    """Upsample a Gaussian grid of ``cell_count`` cells per side bilinearly."""
    matrix = _make_upsampling_matrix(cell_count)
    return matrix @ rng.standard_normal((cell_count, cell_count), np.float32) @ matrix.T


def drop_grazing_pixels(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Remove surfaces that are nearly parallel to the rays."""
    slopes = [
        np.minimum(*(np.abs(depth - np.roll(depth, shift, axis)) for shift in (1, -1)))
        for axis in (0, 1)
    ]
    return np.where(np.hypot(*slopes) > rng.uniform(2, 7) * PIXEL_SIZE, BACKGROUND, depth)


def drop_edge_pixels(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    is_edge = maximum_filter(depth, 3) - minimum_filter(depth, 3) > _EDGE_DEPTH
    return np.where(is_edge, BACKGROUND, depth)


def smooth_corners(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    weights = (depth < BACKGROUND).astype(np.float32)
    smoothed = uniform_filter(depth * weights, 5) / uniform_filter(weights, 5).clip(0.01)
    return np.where(np.abs(smoothed - depth) < 0.03, smoothed, depth)


def add_flying_pixels(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give pixels at depth edges a depth between the foreground and the background."""
    window = 5 if rng.random() < 0.35 else 3
    near, far = minimum_filter(depth, window), maximum_filter(depth, window)
    is_flying = (far - near > _EDGE_DEPTH) & (
        _sample_smooth_noise(10, rng) > rng.uniform(-0.8, 0.8)
    )
    fraction = (0.35 * _sample_smooth_noise(24, rng) + 0.6 * rng.random(depth.shape)).clip(
        0, 1
    ) ** 2
    return np.where(
        is_flying, near + fraction * (far - near).clip(0, rng.uniform(0.05, 0.45)), depth
    )


def occlude_patches(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(_sample_smooth_noise(7, rng) > rng.uniform(0.1, 1), BACKGROUND, depth)


def drop_small_patches(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(_sample_smooth_noise(10, rng) > rng.uniform(0.3, 1.1), BACKGROUND, depth)


def occlude_half_plane(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi)
    offsets = PIXEL_CENTERS * np.cos(angle) + PIXEL_CENTERS[:, None] * np.sin(angle)
    return np.where(offsets > rng.uniform(0, 0.25), BACKGROUND, depth)


def keep_scan_lines(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Keep every third to tenth row, as a spinning LiDAR does."""
    return np.where(np.arange(IMAGE_SIZE)[:, None] % rng.integers(3, 11) > 0, BACKGROUND, depth)


def add_smooth_noise(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    noise = sum(_sample_smooth_noise(cells, rng) * 0.008 * rng.random() ** 2 for cells in (5, 40))
    return np.where(depth < BACKGROUND, depth + noise, BACKGROUND)


def add_pixel_noise(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    is_valid, depth = depth < BACKGROUND, depth.copy()
    depth[is_valid] += rng.normal(scale=0.009 * rng.random() ** 3, size=is_valid.sum())
    return depth


def quantize_depth(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    step = rng.uniform(0.003, 0.02)
    return np.where(depth < BACKGROUND, (depth / step).round() * step, BACKGROUND)


# The probability of each artifact, in the order of application.
ARTIFACTS: dict[Artifact, float] = {
    smooth_corners: 0.2,
    drop_edge_pixels: 0.15,
    drop_grazing_pixels: 0.35,
    add_flying_pixels: 0.22,
    occlude_patches: 0.2,
    drop_small_patches: 0.12,
    occlude_half_plane: 0.12,
    keep_scan_lines: 0.04,
    add_smooth_noise: 0.6,
    add_pixel_noise: 0.7,
    quantize_depth: 0.08,
}
