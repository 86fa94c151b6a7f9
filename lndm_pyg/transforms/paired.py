"""Apply PyG's own spatial transforms to a whole sample."""

from collections.abc import Callable

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from lndm_pyg.errors import InputError
from lndm_pyg.transforms.attributes import POSITION_KEYS, get_up, set_up, transform_points


class Paired(BaseTransform):
    """Apply an affine PyG transform to ``pos`` and ``target`` together.

    PyG's transforms, such as ``RandomRotate`` and ``NormalizeScale``, move ``pos`` alone. Here
    they see all positions as one cloud, and normals and ``up`` follow the resulting map.
    """

    def __init__(self, transform: Callable[[Data], Data]) -> None:
        self.transform = transform

    def forward(self, data: Data) -> Data:
        points = torch.cat([data[key] for key in POSITION_KEYS[:2] if key in data])
        center, extent = points.mean(0), points.std(0).max()
        # Probes near the centroid make the map unique for planar clouds, too.
        points = torch.cat([points, center + 0.01 * extent * torch.eye(3)])
        mapped = self.transform(Data(pos=points.clone())).pos.double()
        source = np.pad((points - center).double().numpy(), ((0, 0), (0, 1)), constant_values=1)
        is_affine = mapped.shape == points.shape
        if is_affine:
            solution = np.linalg.lstsq(source, mapped.numpy())[0]
            is_affine = np.abs(source @ solution - mapped.numpy()).max() < 1e-4 * mapped.abs().max()
        if not is_affine:
            raise InputError(f"Paired requires an affine transform, not {self.transform!r}")
        matrix, offset = torch.from_numpy(solution[:3]), torch.from_numpy(solution[3])
        normal_matrix = matrix.inverse().T
        if "up" in data:
            set_up(data, get_up(data) @ normal_matrix.numpy())
        return transform_points(
            data,
            lambda points: ((points - center).double() @ matrix + offset).to(points.dtype),
            lambda normals, _: normals.double() @ normal_matrix,
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.transform!r})"
