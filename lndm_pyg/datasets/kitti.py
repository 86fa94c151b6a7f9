"""Cars from KITTI's LiDAR scans (Geiger et al., CVPR 2012), which have no ground truth."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from lndm_pyg.datasets.base import SPLITS, CompletionDataset, ShapeRecord
from lndm_pyg.datasets.lists import glob_non_hidden, read_lines
from lndm_pyg.datasets.pcn import PCN
from lndm_pyg.datasets.settings import DataSettings
from lndm_pyg.errors import InputError
from lndm_pyg.files import read_text, wrap_read_errors
from lndm_pyg.geometry import Box, Frame
from lndm_pyg.io import read_cloud, read_kitti_boxes

_MIN_CAR_POINTS = 6


class KITTI(CompletionDataset):
    """Each car with its ``box_corners``, in the frame of PCN's cars (:meth:`Frame.from_box`).

    There is only a test split. The recipe trains on the cars of the PCN directory ``reference``.
    See :class:`CompletionDataset` for the other arguments.
    """

    layout = """\
  cars/frame_<N>_car_<M>.pcd    bboxes/frame_<N>_car_<M>.txt    tracklets/*.txt
or the object benchmark, with or without training/ above it
  velodyne/<frame>.bin    label_2/<frame>.txt    calib/<frame>.txt"""
    protocol = "tracks"

    def __init__(
        self,
        root: str | Path,
        split: str = "test",
        transform: Callable[[Data], Data] | None = None,
        *,
        reference: str | None = None,
        **settings: Any,
    ) -> None:
        if split != "test":
            raise InputError(f"KITTI has no ground truth, so split must be 'test', not {split!r}")
        super().__init__(root, split, transform, reference=reference, **settings)

    @classmethod
    def list_unused_settings(cls, settings: DataSettings) -> set[str]:
        return super().list_unused_settings(settings) - {"reference"}

    @classmethod
    def open_split(cls, root: str | Path, split: str, **settings: Any) -> CompletionDataset:
        if split == "test":
            return cls(root, split, **settings)
        if settings.get("reference") is None:
            raise InputError("KITTI requires PCN's cars: add --set data.reference=PCN_DIRECTORY")
        return PCN(settings["reference"], split, categories=["car"])

    def shapes(self) -> list[ShapeRecord]:
        base = self.directory
        if (base / "cars").is_dir():
            paths = glob_non_hidden(base, "cars/*.pcd") + glob_non_hidden(base, "bboxes/*.txt")
            names = sorted({path.stem for path in paths})
            return [
                ShapeRecord(
                    name, "car", None, (f"{base}/cars/{name}.pcd",), (f"{base}/bboxes/{name}.txt",)
                )
                for name in sorted(names, key=lambda name: [*map(int, re.findall(r"\d+", name))])
            ]
        base = base / "training" if (base / "training").is_dir() else base
        paths = glob_non_hidden(base, "velodyne/*.bin") + glob_non_hidden(base, "label_2/*.txt")
        shapes = []
        for frame in sorted({path.stem for path in paths}):
            scan_path = f"{base}/velodyne/{frame}.bin"
            label_paths = f"{base}/label_2/{frame}.txt", f"{base}/calib/{frame}.txt"
            if boxes := read_kitti_boxes(*label_paths):
                points = read_cloud(scan_path).pos
                shapes += [
                    ShapeRecord(f"{frame}_car_{index}", "car", None, (scan_path,), label_paths)
                    for index, box in enumerate(boxes)
                    if box.contains(points).sum() >= _MIN_CAR_POINTS
                ]
        return shapes

    def read(self, shape: ShapeRecord) -> list[np.ndarray]:
        """Return the box's corners in place of a complete cloud, then the car's points."""
        points = read_cloud(shape.partials[0]).pos
        if len(shape.extras) == 1:
            box = _read_corner_file(shape.extras[0])
        else:
            box = read_kitti_boxes(*shape.extras)[int(shape.name.rpartition("_")[2])]
            points = points[box.contains(points)]
        frame = Frame.from_box(box)
        return [frame.world_to_local(cloud).numpy() for cloud in (box.get_corners(), points)]

    def load_sample(self, shape_index: int, variant: int) -> Data:
        data = super().load_sample(shape_index, variant)
        data.box_corners, data.target = data.target, torch.empty(0, 3)
        return data

    def list_tracks(self) -> list[list[int]]:
        """Return the sample indices of each car that is tracked over several frames, in order."""
        indices = {name: index for index, name in enumerate(self.names)}
        tracks = []
        for path in glob_non_hidden(self.directory, "tracklets/*.txt"):
            names = read_lines(path)
            if unknown := [name for name in names if name not in indices]:
                raise InputError(f"{path}: lists {unknown[0]}, which is not among the cars")
            tracks.append([indices[name] for name in names])
        return tracks

    def open_references(self) -> Sequence[Tensor]:
        """Return the complete cars of all splits of ``reference``, or none if it is not set."""
        root = self.settings.reference
        if root is None:
            return []
        splits = [split for split in SPLITS if any(Path(root).expanduser().glob(f"{split}*/"))]
        return _CachedTargets(
            [PCN(root, split, categories=["car"]) for split in splits or ["train"]]
        )


class _CachedTargets(Sequence[Tensor]):
    """The complete clouds of several datasets, read from their caches on access."""

    def __init__(self, datasets: Sequence[CompletionDataset]) -> None:
        self.entries = [(part.cache, index) for part in datasets for index in range(len(part))]

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: Any) -> Any:
        cache, shape_index = self.entries[index]
        return torch.from_numpy(cache.read_cloud(shape_index, 0))


def _read_corner_file(path: str) -> Box:
    """Read 8 corners. The edge from corner 0 to corner 3 gives the heading and the length."""
    with wrap_read_errors(path, "box"):
        corners = np.array(read_text(path).replace(",", " ").split(), float).reshape(8, 3)
        edge = corners[3] - corners[0]
        center, yaw = (corners.min(0) + corners.max(0)) / 2, np.arctan2(edge[1], edge[0])
        axes = Box.upright(center, np.ones(3), yaw).axes
        size = np.array([np.hypot(*edge[:2]), *np.ptp(corners @ axes, axis=0)[1:]])
        return Box(center, size, axes)
