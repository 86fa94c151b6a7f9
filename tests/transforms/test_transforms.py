import numpy as np
import pytest
import support
import torch
import torch_geometric.transforms as pyg_transforms
import trimesh
from support import make_half_scan, sample_furniture
from torch_geometric.data import Data

from lndm_pyg.datasets import PCN
from lndm_pyg.geometry import Frame, estimate_normals, find_inliers, make_z_rotation, sample_surface
from lndm_pyg.transforms import (
    Augment,
    AugmentSettings,
    Crop,
    NormalizeScan,
    Paired,
    VirtualScan,
    render_scan,
)

RNG = np.random.default_rng


def test_crop_removes_points_nearest_to_viewpoint():
    target, viewpoint = torch.rand(2048, 3), torch.tensor([1, 0, 1])
    data = Crop(viewpoints=[(1, 0, 1)])(Data(target=target))
    assert (len(data.pos), len(data.target)) == (1536, 512)
    assert (data.target - viewpoint).norm(dim=1).max() <= (data.pos - viewpoint).norm(dim=1).min()
    assert torch.equal(Crop(predict="whole")(Data(target=target)).target, target)


def test_camera_sees_exactly_front_faces():
    scan = render_scan(trimesh.creation.box([1, 1, 1]).triangles, np.array([2.0, 2, 0]), RNG(0))
    np.testing.assert_allclose(scan[:, :2].max(1), 0.5)
    assert np.abs(scan).max() < 0.5 + 1e-9
    assert 0.45 < (scan[:, 0] > scan[:, 1]).mean() < 0.55


def test_scan_of_bare_points_shows_one_side():
    sphere = torch.nn.functional.normalize(torch.randn(4000, 3))
    pos = VirtualScan()(Data(target=sphere)).pos
    assert (pos.norm(dim=1) - 1).abs().max() < 0.02
    assert (pos @ pos.mean(0) > 0).float().mean() > 0.99


def test_surfaces_are_sampled_by_area():
    points = sample_surface(trimesh.creation.box([1, 1, 4]).triangles, 9000, RNG(0))
    assert np.isclose(np.abs(points[:, 2]), 2).mean() == pytest.approx(1 / 9, abs=0.015)


@pytest.mark.parametrize(
    "transform", [NormalizeScan(), Augment(stretch=0.3, warp=1, mirror=1, turn=1, tilt=1)]
)
def test_input_and_target_move_together(transform):
    target = torch.tensor(sample_furniture(200)).float()
    data = transform(Data(pos=target[:80], target=target))
    torch.testing.assert_close(data.pos, data.target[:80])
    assert not torch.allclose(data.target, target)


@pytest.mark.parametrize("change", ["whole", "noise", "occlude", "lines", "thin"])
def test_degrading_changes_only_input(change):
    target = torch.tensor(sample_furniture(400)).float()
    data = Augment(AugmentSettings(**{change: 1}))(Data(pos=target[:200], target=target))
    assert torch.equal(data.target, target)
    assert not torch.equal(data.pos, target[:200])


def test_warp_keeps_levels_and_symmetry_and_box_fits_result():
    half = torch.tensor(sample_furniture(400, category="table")).float()
    target = torch.cat([half, half * torch.tensor([-1, 1, 1])])
    data = Augment(AugmentSettings(warp=1, boxed=1))(Data(pos=target[:50], target=target))
    assert not torch.allclose(data.target, target, atol=0.01)
    torch.testing.assert_close(data.target[400:], data.target[:400] * torch.tensor([-1, 1, 1]))
    assert len(data.target[:, 2].unique()) <= len(target[:, 2].unique())
    torch.testing.assert_close(data.pos, data.target[:50])
    torch.testing.assert_close(
        data.box_corners.aminmax(dim=0), data.target.aminmax(dim=0), atol=0.12, rtol=0
    )


def test_heading_rotation_keeps_up_axis():
    pos = torch.rand(50, 3)
    torch.testing.assert_close(Augment(turn=1)(Data(pos=pos, up="y")).pos[:, 1], pos[:, 1])


@pytest.mark.parametrize("seed", range(8))
def test_frame_follows_scan(seed):
    scan = torch.tensor(make_half_scan(seed=seed))
    moved = 1000 * scan @ torch.tensor(make_z_rotation(seed + 0.5)) + torch.tensor(
        [500_000, 4_000_000, 100]
    )
    frame, expected = Frame.from_scan(moved, "z"), Frame.from_scan(scan, "z").world_to_local(scan)
    np.testing.assert_allclose(frame.world_to_local(moved), expected, atol=1e-8)
    np.testing.assert_allclose(frame.local_to_world(frame.world_to_local(moved)), moved, atol=1e-6)
    assert frame.rotation.det() == pytest.approx(1)


def test_two_walls_line_up_with_axes():
    along = np.linspace(0, 1, 50)[:, None]
    walls = np.concatenate([along * [2, 0, 1], along * [0, 1, 1]]) @ make_z_rotation(0.7)
    extent = np.ptp(Frame.from_scan(torch.tensor(walls), "z").world_to_local(walls).numpy(), axis=0)
    np.testing.assert_allclose(extent / extent[1], [2, 1, 1])


def test_find_inliers_keeps_thin_structures():
    scan = make_half_scan()
    pole = np.linspace([0, 0, 0], [0, 0, 3], 40)
    outliers = [*RNG(0).normal(size=(8, 3)) * 20, *(30 + RNG(0).normal(size=(6, 3)) / 100)]
    assert find_inliers(np.concatenate([scan, outliers])).tolist() == [True] * 400 + [False] * 14
    assert find_inliers(np.concatenate([scan, pole])).all()


def make_sphere_sample():
    target = torch.nn.functional.normalize(torch.randn(3000, 3))
    pos = target[:1000]
    return Data(
        pos=pos,
        normal=pos.clone(),
        x=np.arange(1000),
        target=target,
        target_normal=target.clone(),
        up="y",
    )


@pytest.mark.parametrize(
    "transform",
    [
        NormalizeScan(),
        Augment(stretch=0.5, warp=1, mirror=1, turn=1, tilt=1),
        Augment(occlude=1, lines=1, thin=1, stretch=0.5),
        Paired(pyg_transforms.RandomRotate(180)),
        Paired(
            pyg_transforms.Compose(
                [pyg_transforms.RandomShear(0.3), pyg_transforms.NormalizeScale()]
            )
        ),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_attributes_follow_their_points(transform):
    data = transform(make_sphere_sample())
    torch.testing.assert_close(data.pos, data.target[data.x])
    torch.testing.assert_close(data.normal, data.target_normal[data.x])
    cosines = (estimate_normals(data.target, data.pos, 8) * data.normal).sum(1).abs()
    assert cosines.mean() > 0.998


def test_paired_rejects_non_affine_transform():
    with pytest.raises(ValueError, match="affine"):
        Paired(pyg_transforms.RandomJitter(0.1))(make_sphere_sample())


def test_transforms_use_up_of_sample(tmp_path):
    dataset = PCN(support.write_pcn(tmp_path), "test")
    data = NormalizeScan()(dataset[0])
    assert data.up.tolist() == [[0, 0, 1]]
    assert torch.corrcoef(torch.stack([data.pos[:, 2], dataset[0].pos[:, 1]]))[0, 1] > 0.9999


def test_crop_and_scan_work_without_target():
    data = Crop(predict="whole")(Data(pos=torch.rand(100, 3), x=torch.arange(100)))
    assert torch.equal(data.pos, data.target[data.x]) and len(data.pos) == 75
    box = trimesh.creation.box()
    data = VirtualScan()(
        Data(pos=torch.tensor(box.vertices).float(), face=torch.tensor(box.faces.T))
    )
    assert "face" not in data and len(data.target) == 16_384
    torch.testing.assert_close(data.pos.abs().amax(1), torch.full((len(data.pos),), 0.5))
