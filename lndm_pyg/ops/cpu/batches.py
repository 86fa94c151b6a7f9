"""Validation of a batch, and conversion of its neighbor table, in one pass each."""

import numpy as np

from lndm_pyg.jit import inlined, kernel


@inlined
def is_finite(pos: np.ndarray) -> bool:
    error_count = 0
    for position in range(pos.size):
        error_count += not abs(pos.flat[position]) < np.float32(np.inf)
    return error_count == 0


@kernel
def fill_ptr(pos: np.ndarray, batch: np.ndarray, ptr: np.ndarray) -> int:
    """Fill the offsets ``ptr [B + 1]`` from ``batch [N]``, which is empty for a single cloud.

    Returns the largest cloud size, or -1 if ``pos [N, D]`` is not finite or ``batch`` is invalid.
    """
    error_count = 0
    for position in range(len(batch) - 1):
        error_count += batch[position] > batch[position + 1]
    if (
        error_count
        or not is_finite(pos)
        or (len(batch) and (batch[0] < 0 or batch[-1] >= len(ptr) - 1))
    ):
        return -1
    ptr[0], max_size = 0, 0
    for cloud_index in range(len(ptr) - 1):
        low, high = (ptr[cloud_index], len(batch)) if len(batch) else (len(pos), len(pos))
        while low < high:  # np.searchsorted takes a second to compile.
            middle = (low + high) // 2
            low, high = (middle + 1, high) if batch[middle] <= cloud_index else (low, middle)
        ptr[cloud_index + 1], max_size = low, max(max_size, low - ptr[cloud_index])
    return max_size


@inlined
def _measure_row(table: np.ndarray, center: int, drops_loops: bool) -> tuple[int, int]:
    """Return the number of edges of ``center``, and the position of its loop or of its end."""
    k = table.shape[1]
    count = k if table[center, k - 1] >= 0 else 0
    while count < k and table[center, np.uintp(count)] >= 0:
        count += 1
    loop_position = 0 if drops_loops else count
    while loop_position < count and table[center, np.uintp(loop_position)] != center:
        loop_position += 1
    return min(count - (loop_position < count), k - drops_loops), loop_position


@kernel
def write_edges(table: np.ndarray, center_dim: int, drops_loops: bool, edges: np.ndarray) -> int:
    """Write the neighbors ``[M, k]`` to the start of ``edges [2 M k]``, as ``[2, E]``. Returns E.

    With ``drops_loops``, each center keeps at most ``k - 1`` neighbors other than itself.
    """
    size = start = 0
    for center in range(len(table)):
        size += _measure_row(table, center, drops_loops)[0]
    for center in range(len(table)):
        count, loop_position = _measure_row(table, center, drops_loops)
        center_start = np.uintp(center_dim * size + start)
        neighbor_start = np.uintp((1 - center_dim) * size + start)
        for position in range(count):
            edges[center_start + np.uintp(position)] = center
        for position in range(min(count, loop_position)):
            edges[neighbor_start + np.uintp(position)] = table[center, position]
        for position in range(loop_position, count):
            edges[neighbor_start + np.uintp(position)] = table[center, np.uintp(position + 1)]
        start += count
    return size
