"""Order points along a Hilbert curve, so that runs of consecutive points are compact."""

from functools import cache

import numpy as np

from lndm_pyg.jit import inlined, kernel
from lndm_pyg.ops.cpu.simd import LANES

_BITS = 5
_SIDE = 1 << _BITS


@cache
def compute_hilbert_ranks() -> np.ndarray:
    """Return each grid cell's rank on the curve, ``[32, 32, 32]``.

    The curve runs from the origin to the far end of x. Doubling it takes eight copies, each
    rotated and reflected so that it starts next to where the one before it ends.
    """
    octants = [  # (corner, order of the copy's axes, mirrored axes)
        ((0, 0, 0), (2, 1, 0), ()),
        ((0, 0, 1), (1, 0, 2), ()),
        ((0, 1, 1), (1, 0, 2), ()),
        ((0, 1, 0), (0, 1, 2), (1, 2)),
        ((1, 1, 0), (0, 1, 2), (1, 2)),
        ((1, 1, 1), (1, 0, 2), (0, 1)),
        ((1, 0, 1), (1, 0, 2), (0, 1)),
        ((1, 0, 0), (2, 1, 0), (0, 2)),
    ]
    path = np.zeros((3, 1), np.int32)
    for level in range(_BITS):
        side = 1 << level
        copies = []
        for corner, axes, mirrored in octants:
            copy = path[list(axes)]
            copy[list(mirrored)] = side - 1 - copy[list(mirrored)]
            copies.append(copy + side * np.array(corner, np.int32)[:, None])
        path = np.concatenate(copies, axis=1)
    ranks = np.empty((_SIDE, _SIDE, _SIDE), np.uint16)
    ranks[tuple(path)] = np.arange(_SIDE**3)
    return ranks


@inlined(allocates=True)
def _find_widest_axes(pos: np.ndarray, indices: np.ndarray) -> tuple[int, int, int]:
    if pos.shape[1] == 3:
        return 0, 1, 2
    extent = np.empty(pos.shape[1], np.float32)
    for axis in range(pos.shape[1]):
        low = high = pos[indices[0], axis]
        for point_index in indices:
            low, high = min(low, pos[point_index, axis]), max(high, pos[point_index, axis])
        extent[axis] = high - low
    widest = np.empty(3, np.intp)
    for position in range(3):
        widest[position] = 0
        for axis in range(pos.shape[1]):
            if extent[axis] > extent[widest[position]]:
                widest[position] = axis
        extent[widest[position]] = -1
    return widest[0], widest[1], widest[2]


@kernel
def argsort_hilbert(pos: np.ndarray, begin: int, end: int, ranks: np.ndarray) -> np.ndarray:
    """Return the indices ``begin`` to ``end`` of ``pos [N, D >= 3]`` in curve order (stable).

    This is a counting sort by grid cell. Dense cells are sorted recursively on their own grid, so a
    distant outlier or a dense cluster does not degrade the order.
    """
    size = end - begin
    order = np.empty(size, np.uint32)
    for position in range(size):
        order[position] = begin + position
    sorted_indices, cells = np.empty(size, np.uint32), np.empty(size, np.uint16)
    ends = np.empty(_SIDE**3, np.uint32)
    range_stack = np.empty((size // LANES + 1, 2), np.intp)
    range_stack[0, 0], range_stack[0, 1] = 0, size
    stack_size = int(size > LANES)
    while stack_size:
        stack_size -= 1
        offset = range_stack[stack_size, 0]
        indices = order[offset : range_stack[stack_size, 1]]
        a, b, c = _find_widest_axes(pos, indices)
        x0 = x1 = pos[indices[0], a]
        y0 = y1 = pos[indices[0], b]
        z0 = z1 = pos[indices[0], c]
        for point_index in indices:
            x, y, z = pos[point_index, a], pos[point_index, b], pos[point_index, c]
            x0, y0, z0 = min(x0, x), min(y0, y), min(z0, z)
            x1, y1, z1 = max(x1, x), max(y1, y), max(z1, z)
        extent = max(x1 - x0, y1 - y0, z1 - z0)
        if not 1e-30 < extent < np.inf:
            continue

        shift = 0  # Use about as many cells as points.
        while _SIDE**3 >> shift > 8 * len(indices):
            shift += 3
        count = _SIDE**3 >> shift
        scale = np.float32((_SIDE - 0.01) / extent)
        ends[:count] = 0
        for position, point_index in enumerate(indices):
            i = np.uint32((pos[point_index, a] - x0) * scale)
            j = np.uint32((pos[point_index, b] - y0) * scale)
            k = np.uint32((pos[point_index, c] - z0) * scale)
            cells[position] = ranks[i, j, k] >> shift
            ends[cells[position]] += 1
        total = 0
        for cell in range(count):
            cell_size = ends[cell]
            if cell_size > 2 * LANES:
                range_stack[stack_size, 0], range_stack[stack_size, 1] = (
                    offset + total,
                    offset + total + cell_size,
                )
                stack_size += 1
            ends[cell] = total
            total += cell_size
        for position, point_index in enumerate(indices):
            sorted_indices[ends[cells[position]]] = point_index
            ends[cells[position]] += 1
        for position in range(len(indices)):
            indices[position] = sorted_indices[position]
    return order
