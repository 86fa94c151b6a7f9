"""KITTI's LiDAR, label and calibration files."""

from pathlib import Path

import numpy as np

from lndm_pyg.errors import InputError
from lndm_pyg.files import read_text, wrap_read_errors
from lndm_pyg.geometry import Box
from lndm_pyg.io.cloud import Cloud, check_point_limit

_MIN_SWEEP_METERS = 20


def _read_camera_to_lidar(calib: Path) -> np.ndarray:
    with wrap_read_errors(calib, "KITTI calibration"):
        rows = (line.replace(":", " ").split() for line in read_text(calib).splitlines())
        values = {row[0]: row[1:] for row in rows if row}
        if not {"R0_rect", "Tr_velo_to_cam"} <= values.keys():
            raise InputError("has no R0_rect and Tr_velo_to_cam lines")
        rectify = np.array(values["R0_rect"], float).reshape(3, 3)
        to_camera = rectify @ np.array(values["Tr_velo_to_cam"], float).reshape(3, 4)
        return np.linalg.inv(np.vstack([to_camera, [0, 0, 0, 1]]))[:3]


def read_kitti_boxes(label: str | Path, calib: str | Path, object_class: str = "Car") -> list[Box]:
    """Read the boxes of one object class, in the LiDAR's frame, in label order."""
    to_lidar = _read_camera_to_lidar(Path(calib))
    boxes = []
    with wrap_read_errors(label, "KITTI label"):
        for line_number, line in enumerate(read_text(label).splitlines(), 1):
            cells = line.split()
            if cells and len(cells) not in (15, 16):
                raise InputError(
                    f"line {line_number} has {len(cells)} values, not a label's 15 or 16"
                )
            if cells and cells[0].lower() == object_class.lower():
                # The camera's y points down, and the location is the middle of the bottom face.
                height, width, length, x, y, z, yaw = map(float, cells[8:15])
                cos, sin = np.cos(yaw), np.sin(yaw)
                axes = to_lidar[:, :3] @ np.array([[cos, sin, 0], [0, 0, -1], [-sin, cos, 0]])
                center = to_lidar @ [x, y - height / 2, z, 1]
                boxes.append(Box(center, np.array([length, width, height]), axes))
    return boxes


def _find_row_width(values: np.ndarray, total_count: int) -> int:
    """Return the period that best explains ``values``, the first floats of a headerless file."""
    # Ranks, since the columns have different scales and may contain outliers.
    features = np.stack([part.argsort().argsort() for part in (values, np.abs(values))]) / len(
        values
    )
    features -= features.mean(1, keepdims=True)

    def compute_explained_variance(width: int) -> float:
        means = features[:, : len(values) // width * width].reshape(2, -1, width).mean(1)
        return float(np.square(means).mean() / features.var())

    widths = [
        width for width in (3, 5, 6, 7) if total_count % width == 0 and len(values) >= 8 * width
    ]
    # A multiple of the true width explains slightly more, so penalize the width.
    best_width = max(
        widths, key=lambda width: compute_explained_variance(width) * (1 - width / 50), default=4
    )
    # Chance alone explains about width / len(values).
    threshold = max(compute_explained_variance(4), 40 / len(values))
    return best_width if compute_explained_variance(best_width) > threshold else 4


def read_bin(path: Path) -> Cloud:
    count, remainder = divmod(path.stat().st_size, 16)
    if remainder:
        raise InputError("is truncated, or does not have KITTI's rows of four float32 values")
    check_point_limit(count)
    rows = np.fromfile(path, "<f4").reshape(-1, 4)
    # There is no header. Other data read as float32 gives extreme magnitudes.
    magnitudes, codes = np.abs(rows[:: max(count // 4096, 1)]), rows[:64].view(np.uint8)
    is_text = ((codes >= 9) & (codes < 127)).all()
    if is_text or np.mean((magnitudes > 1e8) | ((magnitudes > 0) & (magnitudes < 1e-20))) > 0.01:
        raise InputError("does not contain KITTI's rows of float32 x, y, z and reflectance")
    if (width := _find_row_width(rows[:2100].ravel(), rows.size)) != 4:
        raise InputError(
            f"has {width} floats per point, not KITTI's 4; save it as NPY in shape [N, {width}]"
        )
    pos, sensor_position = rows[:, :3].astype(np.float64), None
    if np.ptp(pos, axis=0).max() > _MIN_SWEEP_METERS:  # A cropped object may have been moved.
        sensor_position = np.zeros(3)
    return Cloud(pos, {"intensity": rows[:, 3].copy()}, up="z", sensor_position=sensor_position)


def write_bin(path: Path, cloud: Cloud) -> None:
    rows = np.zeros((len(cloud.pos), 4), "<f4")
    rows[:, :3] = cloud.pos
    if np.abs(rows[:, :3] - cloud.pos).max() > 1e-6 * np.ptp(cloud.pos, axis=0).max():
        raise InputError("would round these coordinates to float32; write PLY, PCD or LAS instead")
    for name, values in cloud.fields.items():
        if name.lower() not in ("intensity", "reflectance"):
            raise InputError(f"cannot store the field {name!r}; write PLY, PCD or LAS instead")
        rows[:, 3] = values
    rows.tofile(path)
