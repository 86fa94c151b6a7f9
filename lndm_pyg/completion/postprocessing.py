"""From a network's prediction for one object to its points and its mesh, in world coordinates."""

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric.data import Data

from lndm_pyg.completion.meshing import extract_mesh
from lndm_pyg.completion.selection import select_missing_points, select_raw_points
from lndm_pyg.completion.surface import index_surface
from lndm_pyg.completion.unit_space import Segment, UnitSpace
from lndm_pyg.geometry import Box
from lndm_pyg.models import Prediction

_MIN_CONFIDENCE = 0.15
_MIN_WHOLE_LOGIT = -1.0
_QUERIES_PER_CALL = 4096


@torch.no_grad()
def _make_mesh(space: UnitSpace, generated: Data, prediction: Prediction) -> Data:
    def compute_occupancy(queries: Tensor) -> Tensor:
        assert prediction.occupancy is not None
        chunks = (space.diagonal * queries.to(prediction.points.device)).split(_QUERIES_PER_CALL)
        return torch.cat([prediction.occupancy(chunk[None])[0] for chunk in chunks]).float().cpu()

    occupancy = compute_occupancy if prediction.occupancy else None
    vertices, faces = extract_mesh(space, generated.clone().detach(), occupancy)
    return Data(pos=space.frame.local_to_world(vertices), face=faces.T)


def _finish_raw_points(
    prediction: Prediction, segment: Segment, num_points: int | None, with_mesh: bool
) -> tuple[Data, Data | None]:
    points = select_raw_points(prediction.points[0].float().cpu(), num_points)
    is_filtered, mesh = segment.source.surroundings.support is not None and num_points is None, None
    if is_filtered or with_mesh:
        space = UnitSpace(segment, points)
        points = points[~space.find_empty(points / space.diagonal)] if is_filtered else points
        mesh = (
            _make_mesh(space, Data(pos=points / space.diagonal), prediction) if with_mesh else None
        )
    return Data(pos=segment.network_input.frame.local_to_world(points)), mesh


def _finish_surface(
    prediction: Prediction, segment: Segment, num_points: int | None, with_mesh: bool
) -> tuple[Data, Data | None]:
    assert prediction.confidence_logits is not None and prediction.normals is not None
    confidence = prediction.confidence_logits[0].float().sigmoid().cpu()
    normals = normalize(prediction.normals[0].float().cpu())
    surface = Data(pos=prediction.points[0].float().cpu(), normal=normals, confidence=confidence)
    surface = index_surface(surface, confidence >= confidence.median().clamp(max=_MIN_CONFIDENCE))
    space = UnitSpace(segment, surface.pos)
    surface.pos, frame = surface.pos / space.diagonal, space.frame
    is_whole = prediction.whole_logits is not None and prediction.whole_logits[0] > _MIN_WHOLE_LOGIT
    generated = select_missing_points(surface, space, bool(is_whole), num_points)
    result = Data(
        pos=frame.local_to_world(generated.pos),
        normal=frame.directions_to_world(generated.normal).float(),
        confidence=generated.confidence,
        surface_pos=frame.local_to_world(surface.pos[::2]).detach(),
        surface_normal=frame.directions_to_world(surface.normal[::2]).detach().float(),
    )
    return result, _make_mesh(space, generated, prediction) if with_mesh else None


def finish_object(
    prediction: Prediction, segment: Segment, num_points: int | None, with_mesh: bool
) -> tuple[Data, Data | None]:
    """Return the generated points and the mesh, for the ``prediction`` of a single cloud.

    With predicted confidences and normals, the points are what the scan lacks, and ``surface_pos``
    and ``surface_normal`` sample the whole shape. Without them, they are all predicted points.
    """
    is_raw = prediction.confidence_logits is None or prediction.normals is None
    finish, source = _finish_raw_points if is_raw else _finish_surface, segment.source
    result, mesh = finish(prediction, segment, num_points, with_mesh)
    if "box_corners" in source.scan:
        result.pos = Box.from_corners(source.scan.box_corners.numpy()).clamp_points(result.pos)
    for data in (result, mesh):
        if data is not None and source.instance_id is not None:
            data.instance_id = torch.full((len(data.pos),), source.instance_id)
    return result, mesh
