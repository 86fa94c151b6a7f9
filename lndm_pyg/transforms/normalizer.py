"""The one mapping from a scan to a network's input, for training and for completion."""

import copy
import warnings
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from lndm_pyg.geometry import (
    Box,
    Direction,
    Frame,
    UpSetting,
    compute_diagonal,
    compute_local_spacing,
    find_inliers,
    get_z_up_rotation,
    orient_axes,
    sample_farthest,
    sample_indices,
)
from lndm_pyg.settings import PositiveFloat, Settings
from lndm_pyg.transforms.attributes import (
    HINT_KEYS,
    apply_frame,
    get_up,
    replace_points,
    select_points,
    set_up,
)
from lndm_pyg.transforms.hints import RandomHintDropout

FrameName = Literal["scan", "dataset", "estimated"]
MAX_NETWORK_INPUT_POINTS = 16_384  # A larger scan is subsampled at random.
_UNIFORM_SAMPLE_POINTS = 2048  # The input size in the estimated frame.
_MAX_FPS_POINTS = 2**20  # A larger scan is subsampled at random before FPS.
_MAX_SPACING_RATIO = 6  # A point this many times sparser than the median is an outlier.
_HINT_DROPOUT = RandomHintDropout(0.65)


class NormalizedInput(NamedTuple):
    data: Data  # In local coordinates.
    frame: Frame


class Normalizer(Settings):
    """Transforms samples to the frame in which a network was trained. It is saved with the weights.

    Args:
        frame: ``"scan"`` is :meth:`Frame.from_scan`, which requires ``up``. ``"estimated"`` is
            :meth:`Frame.from_normals`, or the box's frame, and passes the hints to the network.
            ``"dataset"`` keeps the training set's coordinates.
        up: The training set's up axis.
        center: The mean center of the training inputs, which places a scan in the dataset frame.
        radius: Their mean radius.
        appends_box_corners: Whether the network was trained with box corners among its points.
    """

    frame: FrameName = "scan"
    up: UpSetting = "z"
    center: tuple[float, float, float] = Field(default=(0.0, 0.0, 0.0), alias="centre")
    radius: PositiveFloat = 1.0
    appends_box_corners: bool = Field(default=False, alias="boxes")

    @property
    def requires_alignment(self) -> bool:
        """Whether the frame depends on the complete shape, as it does in benchmarks."""
        return self.frame == "dataset"

    @property
    def accepts_boxes(self) -> bool:
        """Whether the network receives an object's box."""
        return self.appends_box_corners or self.frame == "estimated"

    def resolve_up(
        self, up: Direction | None, aligned: bool, default: Direction | None = None
    ) -> Direction | None:
        """Return the up direction to use, or ``None`` if it is unknown and optional.

        ``default`` is a guess, such as a file format's convention, for frames that require one.
        """
        if up is not None:
            return up
        if aligned:
            return self.up
        return None if self.frame == "estimated" else "z" if default is None else default

    def normalize_input(self, scan: Data, aligned: bool = False) -> NormalizedInput:
        """Subsample ``scan``, remove its outliers, and transform a copy to the network's frame.

        Args:
            aligned: The scan is already in the training set's coordinates.
        """
        data = copy.copy(scan)
        if (up := self.resolve_up(data.get("up"), aligned, data.get("rough_up"))) is not None:
            set_up(data, up)
        limit = _MAX_FPS_POINTS if self.frame == "estimated" else MAX_NETWORK_INPUT_POINTS
        if len(data.pos) > limit:
            select_points(data, sample_indices(len(data.pos), limit, np.random.default_rng(0)))
        data.pos, data.rough_up = data.pos.double(), None
        has_box = "box_corners" in data
        is_placed = self.requires_alignment and (aligned or has_box)
        if not (is_placed or self.frame == "estimated" or (has_box and self.appends_box_corners)):
            select_points(data, find_inliers(data.pos.detach().numpy()))
        return self._transform_to_frame(data, aligned)

    def normalize_sample(self, sample: Data) -> Data:
        """Transform a training sample in place, and record its local unit in ``scale``."""
        diagonal = sample["target_diagonal"] = float(compute_diagonal(sample["target"]))
        if self.requires_alignment:
            return self._remove_hints(self._append_box_corners(sample))
        if self.frame == "estimated":
            sample = _HINT_DROPOUT.forward(sample)
        data, frame = self._transform_to_frame(sample, aligned=True)
        data["scale"] = float(frame.scale)
        data["target_diagonal"] = diagonal / data["scale"]
        return data

    def _transform_to_frame(self, data: Data, aligned: bool) -> NormalizedInput:
        box = Box.from_corners(data.box_corners.numpy()) if "box_corners" in data else None
        if self.frame == "estimated":
            select_points(data, _sample_uniformly(data.pos, keep_outliers=box is not None))
            frame = Frame.from_normals(data.pos) if box is None else _fit_box_frame(box, data.pos)
            data = _add_hint_features(apply_frame(data, frame), box, frame)
        else:
            self._append_box_corners(data)
            if self.frame == "scan":
                # A single point has no frame of its own.
                is_degenerate = box is not None and bool((data.pos == data.pos[0]).all())
                frame = Frame.from_scan(
                    data.box_corners if is_degenerate else data.pos, get_up(data)
                )
            else:
                frame = self._fit_dataset_frame(data, box, aligned)
            apply_frame(data, frame)
        return NormalizedInput(self._remove_hints(data), frame)

    def _fit_dataset_frame(self, data: Data, box: Box | None, aligned: bool) -> Frame:
        from_z_up = get_z_up_rotation(self.up).T
        if box is not None:
            frame = Frame.from_box(box)
            rotation = frame.rotation.numpy() @ get_z_up_rotation("y") @ from_z_up
            return Frame(frame.origin, rotation, frame.scale)
        rotation = get_z_up_rotation(get_up(data)) @ from_z_up
        if aligned:
            return Frame(np.zeros(3), rotation, 1.0)
        warnings.warn(
            "these weights expect their dataset's frame, which was estimated from the scan. "
            "For scans in any pose, train with frame = 'scan'.",
            stacklevel=2,
        )
        sphere = Frame.from_bounding_sphere(data.pos)
        scale = sphere.scale / self.radius
        return Frame(sphere.origin - scale * torch.tensor(rotation @ self.center), rotation, scale)

    def _append_box_corners(self, data: Data) -> Data:
        if self.appends_box_corners and "box_corners" in data:
            replace_points(data, torch.cat([data.pos, data.box_corners.to(data.pos)]))
        return data

    @staticmethod
    def _remove_hints(data: Data) -> Data:
        """Remove the optional keys, since the samples of a batch must have the same keys."""
        for key in HINT_KEYS:
            if key in data:
                del data[key]
        return data


def _sample_uniformly(pos: Tensor, keep_outliers: bool) -> np.ndarray:
    """Return FPS indices without outliers. They do not depend on the pose or the point order."""
    pos = (pos.detach() - pos.detach().mean(0)).double()
    indices = sample_farthest(pos, _UNIFORM_SAMPLE_POINTS)
    if keep_outliers:
        return indices.numpy()
    samples = pos[indices]
    # FPS selects every isolated point of a dense scan, so test the samples' local density.
    spacing = compute_local_spacing(samples, pos, k=4)
    if (max_spacing := _MAX_SPACING_RATIO * spacing.median()) > 0:
        indices, samples = indices[spacing <= max_spacing], samples[spacing <= max_spacing]
    principal_axes = torch.linalg.eigh(samples.T @ samples)[1]
    return indices.numpy()[find_inliers((samples @ principal_axes).numpy())]


def _fit_box_frame(box: Box, pos: Tensor) -> Frame:
    """Return the box's frame, with axes ordered as :meth:`Frame.from_normals` orders them."""
    center, size, axes = map(torch.from_numpy, (box.center, box.size, box.axes))
    moments = (pos[:512].detach() - center).sum(0) @ axes
    return Frame(center, orient_axes(axes, size, moments), 0.6 * size.norm())


def _add_hint_features(data: Data, box: Box | None, frame: Frame) -> Data:
    """Set ``hints [1, 10]``: up, the sensor's direction, the box's half sizes, and a box flag."""
    hints = torch.zeros(1, 10)
    if "up" in data:
        hints[:, :3] = data.up
    if "sensor_position" in data:
        hints[:, 3:6] = normalize(data.sensor_position)
    if box is not None:
        hints[0, 6:9] = torch.from_numpy(-np.sort(-box.size)) / (2 * frame.scale)
        hints[0, 9] = 1
    data["hints"] = hints
    return data


class NormalizeScan(BaseTransform):
    """Transform a sample to :meth:`Frame.from_scan`, and record that frame's unit in ``scale``."""

    def forward(self, data: Data) -> Data:
        frame = Frame.from_scan(data.pos, get_up(data))
        data.scale = float(frame.scale)
        return apply_frame(data, frame)
