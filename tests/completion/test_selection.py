"""Selected points, filled holes and meshes, from an exact prediction of a sphere."""

import numpy as np
import pytest
import torch
import trimesh
from support import make_sphere_completer, sample_sphere
from torch.nn.functional import normalize
from torch_geometric.data import Data

from lndm_pyg.geometry import compute_distances, compute_spacing

DIAGONAL = 2 * 3**0.5


def sample_hemisphere(count):
    points = sample_sphere(2 * count)
    return points[points[:, 2] > 0]


def select_points(scan, num_points=None, sensor_position=None, **prediction):
    completer = make_sphere_completer(**prediction)
    result = completer(Data(pos=scan), None, True, num_points, None, sensor_position)
    return Data(**{key: result[key][result.generated] for key in ("pos", "normal", "confidence")})


def test_missing_half_is_covered_uniformly_without_repeats():
    scan = sample_hemisphere(4000)
    result = select_points(scan)
    assert compute_distances(result.pos, scan).min() > 0.005 * DIAGONAL
    assert compute_distances(-scan, torch.cat([scan, result.pos])).max() < 0.025 * DIAGONAL
    spacing = torch.cdist(result.pos, result.pos).fill_diagonal_(9).amin(1)
    assert spacing.min() > 0.3 * spacing.median()
    assert (result.pos.norm(dim=1) - 1).abs().max() < 0.002
    assert (result.normal * result.pos).sum(1).min() > 0.99


def test_spaces_of_sparse_partial_scan_are_filled():
    scan = sample_hemisphere(400)
    completed = torch.cat([scan, select_points(scan).pos])
    assert compute_distances(sample_hemisphere(5000), completed).max() < 0.016 * DIAGONAL


def test_dense_scan_is_not_covered_by_inexact_prediction():
    result = select_points(1.05 * sample_hemisphere(30_000))
    assert (result.pos[:, 2] > 0.2).sum() == 0


@pytest.mark.parametrize("count", [500, 2048, 20_000, 150_000])
def test_whole_shape_gains_nothing_at_any_density(count):
    assert len(select_points(sample_sphere(count)).pos) == 0


def test_network_errors_are_dropped_if_it_sees_whole_shape():
    scan, blob = sample_sphere(3000), 0.1 * sample_sphere(500) + 0.8
    assert len(select_points(scan, extra_points=blob).pos) > 100
    assert len(select_points(scan, extra_points=blob, whole_logit=3.0).pos) == 0


def test_points_with_low_confidence_are_dropped():
    result = select_points(
        sample_hemisphere(2000), extra_points=2 * sample_sphere(500), extra_logit=-5.0
    )
    assert result.pos.norm(dim=1).max() < 1.01


@pytest.mark.parametrize("sample_scan", [sample_hemisphere, sample_sphere])
@pytest.mark.parametrize("num_points", [1, 777, 50_000])
def test_num_points_is_exact(sample_scan, num_points):
    result = select_points(sample_scan(2000), num_points)
    assert len(result.pos.unique(dim=0)) == len(result.normal) == num_points
    assert (result.pos.norm(dim=1) - 1).abs().max() < 0.005


def test_points_between_sensor_and_scan_are_dropped():
    scan, blob = sample_hemisphere(4000), 0.1 * sample_sphere(500) + torch.tensor([0, 0, 1.6])
    assert (select_points(scan, extra_points=blob).pos[:, 2] > 1.2).sum() > 20
    result = select_points(scan, sensor_position=[0, 0, 5], extra_points=blob)
    assert (result.pos[:, 2] > 1.2).sum() <= 2
    assert (result.pos[:, 2] < -0.5).sum() > 500


def test_holes_are_filled_at_scan_density_although_network_is_inexact():
    points = 1.03 * sample_sphere(120_000)
    distances = torch.cdist(points, 1.03 * normalize(torch.tensor([[0, 0, 1.0], [1, 1, -1]])))
    is_removed = (distances < torch.tensor([0.3, 0.07])).any(1)
    result = select_points(points[~is_removed])
    assert (result.pos.norm(dim=1) - 1.03).abs().max() < 0.004
    assert len(result.pos) == pytest.approx(int(is_removed.sum()), rel=0.25)
    max_distance = 2.5 * compute_spacing(points)
    assert compute_distances(points[is_removed], result.pos).max() < max_distance
    assert compute_distances(result.pos, points[is_removed]).quantile(0.99) < max_distance
    assert (result.normal * normalize(result.pos)).sum(1).min() > 0.98
    assert len(select_points(points[~is_removed], 123).pos) == 123


@pytest.mark.parametrize("sample_scan", [sample_hemisphere, sample_sphere])
def test_mesh_is_closed_outward_and_has_true_volume(sample_scan):
    scan = sample_scan(8000)
    result = make_sphere_completer().complete_mesh(
        Data(pos=scan, color=(scan > 0).float()), aligned=True
    )
    mesh = trimesh.Trimesh(result.pos, result.face.T)
    assert mesh.is_watertight and mesh.is_winding_consistent and mesh.body_count == 1
    assert mesh.volume == pytest.approx(4 / 3 * np.pi, rel=0.04)
    is_measured = result.pos[:, 2] > 0.1
    assert (result.pos[is_measured].norm(dim=1) - 1).abs().max() < 0.01
    assert (result.color == (result.pos > 0))[is_measured].float().mean() > 0.97


def test_mesh_keeps_part_that_is_thinner_than_its_grid():
    pole = torch.linspace(1, 2, 300)[:, None] * torch.tensor([0, 0, 1.0])
    result = make_sphere_completer().complete_mesh(
        torch.cat([sample_sphere(8000), pole]), aligned=True
    )
    assert compute_distances(pole, result.pos).max() < 0.05
    assert trimesh.Trimesh(result.pos, result.face.T).is_watertight
