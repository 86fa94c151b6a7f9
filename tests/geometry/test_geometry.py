import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation
from support import make_half_scan

from lndm_pyg.geometry import (
    Box,
    Frame,
    estimate_normals,
    format_direction,
    get_z_up_rotation,
    label_mesh,
    parse_direction,
    rasterize_triangles,
    sample_farthest,
)


@pytest.mark.parametrize(
    "up", ["x", "-x", "+Y", "-y", "z", "-z", "1,2,-2", (0, 1e-200, 0), torch.ones(1, 3)]
)
def test_z_up_rotation_is_proper(up):
    rotation = get_z_up_rotation(up)
    np.testing.assert_allclose(parse_direction(up) @ rotation, [0, 0, 1], atol=1e-12)
    np.testing.assert_allclose(rotation.T @ rotation, np.eye(3), atol=1e-12)
    assert np.linalg.det(rotation) == pytest.approx(1)
    np.testing.assert_allclose(
        parse_direction(format_direction(up)), parse_direction(up), atol=1e-6
    )


@pytest.mark.parametrize("up", ["w", "", "1,2", (0, 0, 0), (1, np.nan, 0), 3])
def test_invalid_up_is_rejected(up):
    with pytest.raises(ValueError, match="up must"):
        parse_direction(up)


def test_frame_is_never_reflection():
    with pytest.raises(ValueError, match="reflection"):
        Frame(np.zeros(3), -np.eye(3), 1.0)
    assert Frame.from_box(Box(np.zeros(3), np.ones(3), -np.eye(3))).rotation.det() == 1


def test_box_round_trips_through_corners():
    box = Box(
        np.array([5e5, 5e6, 3]), np.array([4, 2, 1]), Rotation.random(random_state=0).as_matrix()
    )
    actual = Box.from_corners(box.get_corners())
    for name in ("center", "size", "axes"):
        np.testing.assert_allclose(getattr(actual, name), getattr(box, name), atol=1e-8, rtol=0)


@pytest.mark.parametrize("seed", range(4))
def test_estimated_frame_finds_axes_in_any_pose(seed):
    scan, rotation = (
        torch.tensor(make_half_scan(2000, seed)),
        torch.tensor(Rotation.random(random_state=seed).as_matrix()),
    )
    clouds = [
        cloud[sample_farthest(cloud, 1024)]
        for cloud in (scan, 50 * scan[torch.randperm(2000)] @ rotation + 1e4)
    ]
    frames = [Frame.from_normals(cloud) for cloud in clouds]
    assert frames[0].rotation.abs().amax(0).min() > 0.995
    torch.testing.assert_close(
        *(frame.world_to_local(cloud) for frame, cloud in zip(frames, clouds, strict=True)),
        atol=1e-6,
        rtol=0,
    )


def test_normals_match_eigendecomposition():
    points = torch.nn.functional.normalize(torch.randn(2000, 3, dtype=torch.float64))
    neighbors = points[torch.cdist(points[:50], points).argsort()[:, :16]]
    expected = torch.stack([torch.linalg.eigh(part.T.cov())[1][:, 0] for part in neighbors])
    assert (estimate_normals(points, points[:50]) * expected).sum(1).abs().min() > 1 - 1e-9


def test_rasterizer_matches_naive_version():
    triangles, image = (
        np.random.default_rng(0).uniform(-8, 28, (12, 3, 3)),
        np.full((20, 24), -np.inf),
    )
    expected, pixels = image.copy(), np.stack([*np.indices(image.shape), np.ones(image.shape)], 2)
    for corners in triangles:
        weights = pixels @ np.linalg.inv(np.c_[corners[:, :2], np.ones(3)])
        expected = np.maximum(
            expected, np.where((weights >= 0).all(2), weights @ corners[:, 2], -np.inf)
        )
    rasterize_triangles(triangles, image)
    np.testing.assert_allclose(image, expected)


def test_carving_ignores_inner_faces_and_winding():
    outer, inner = (trimesh.creation.box([size] * 3).triangles for size in (0.57, 0.3))
    labels = label_mesh(
        np.concatenate([outer[:6], outer[6:, ::-1], inner]), 2000, 2000, np.random.default_rng(0)
    )
    np.testing.assert_allclose((labels.points * labels.normals).sum(1), 0.285)
    assert np.abs(labels.inside_queries).max() < 0.295
    assert np.abs(labels.outside_queries).max(1).min() > 0.285 - 0.004  # One pixel.
    assert min(len(labels.inside_queries), len(labels.outside_queries)) > 500
