"""A z-buffer rasterizer."""

import numpy as np

from lndm_pyg.jit import kernel

_EDGE_TOLERANCE = 1e-9  # Keeps rounding from opening cracks between adjacent triangles.


@kernel
def rasterize_triangles(triangles: np.ndarray, image: np.ndarray) -> None:
    """Draw ``triangles [F, 3, 3]`` of (row, column, value) into ``image``, keeping each maximum.

    The value is interpolated linearly. Pass inverse depth for a perspective camera.
    """
    for face in range(len(triangles)):
        ax, ay, az = triangles[face, 0, 0], triangles[face, 0, 1], triangles[face, 0, 2]
        bx, by, bz = triangles[face, 1, 0], triangles[face, 1, 1], triangles[face, 1, 2]
        cx, cy, cz = triangles[face, 2, 0], triangles[face, 2, 1], triangles[face, 2, 2]
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if abs(area) < 1e-12:
            continue
        # The barycentric weights of b and c change by these slopes per column.
        b_slope, c_slope = (ax - cx) / area, (bx - ax) / area
        top = max(int(np.ceil(min(ax, bx, cx))), 0)
        for row in range(top, min(int(np.floor(max(ax, bx, cx))) + 1, image.shape[0])):
            b = ((row - ax) * (cy - ay) + ay * (cx - ax)) / area
            c = (-ay * (bx - ax) - (by - ay) * (row - ax)) / area
            left, right = 0.0, image.shape[1] - 1.0
            for weight, slope in ((b, b_slope), (c, c_slope), (1 - b - c, -b_slope - c_slope)):
                if slope > 0:
                    left = max(left, -(weight + _EDGE_TOLERANCE) / slope)
                elif slope < 0:
                    right = min(right, -(weight + _EDGE_TOLERANCE) / slope)
            if left > right:
                continue
            value = az + b * (bz - az) + c * (cz - az)
            value_slope = b_slope * (bz - az) + c_slope * (cz - az)
            for column in range(int(np.ceil(left)), int(right) + 1):
                image[row, column] = max(image[row, column], value + value_slope * column)
