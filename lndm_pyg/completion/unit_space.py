"""One object in the network's frame, scaled so that its predicted shape has a diagonal of 1."""

from typing import NamedTuple

import torch
from torch import Tensor

from lndm_pyg.completion.segmentation import ScanObject
from lndm_pyg.geometry import Frame, compute_diagonal
from lndm_pyg.transforms import NormalizedInput

_MAX_SCAN_POINTS = 2**20


class Segment(NamedTuple):
    """One object of a scan, ready for the network."""

    source: ScanObject
    network_input: NormalizedInput


class UnitSpace:
    """Its ``scan [N, 3]`` is every ``stride``-th measured point."""

    def __init__(self, segment: Segment, predicted_points: Tensor) -> None:
        data, frame = segment.network_input
        # In the network's unit.
        self.diagonal = float(
            compute_diagonal(torch.cat([predicted_points, data.pos])).clamp(min=1e-3)
        )
        self.frame = Frame(frame.origin, frame.rotation, frame.scale * self.diagonal)
        self.network_points = data.pos.detach() / self.diagonal
        self.surroundings, pos = segment.source.surroundings, segment.source.scan.pos.detach()
        self.stride = (len(pos) - 1) // _MAX_SCAN_POINTS + 1
        self.scan = self._to_local(pos[:: self.stride])
        sensor = self.surroundings.sensor
        self.sensor = None if sensor is None else self._to_local(sensor)

    def _to_local(self, points: Tensor) -> Tensor:
        return self.frame.world_to_local(points).detach().float()

    def find_empty(self, points: Tensor) -> Tensor:
        """Return a mask ``[N]`` of the ``points`` in space that is known to be empty."""
        return self.surroundings.find_empty(
            self.frame.local_to_world(points), self.frame.scale.item()
        )
