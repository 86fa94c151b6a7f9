"""Scenes: telling them from objects, finding their objects, and leaving the rest alone."""

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation
from support import make_scan_and_target, render_table_scene, sample_furniture
from torch_geometric.data import Batch, Data

from lndm_pyg import Completer
from lndm_pyg.completion.scene_detection import is_scene
from lndm_pyg.completion.scenes import remove_flying_pixels
from lndm_pyg.geometry import compute_distances
from lndm_pyg.io import read_cloud


@pytest.fixture(scope="module")
def model():
    return Completer(device="cpu")


@pytest.fixture(scope="module")
def scene():
    return render_table_scene()


def test_objects_are_completed_and_every_point_is_kept(model, scene):
    result = model(Data(pos=scene.pos, label=scene.ids), sensor_position=[0, 0, 0])
    size, generated = len(scene.pos), result.pos[result.generated]
    assert torch.equal(result.pos[:size], scene.pos) and torch.equal(result.label[:size], scene.ids)
    ids = result.instance_id[:size]
    assert ids.unique().tolist() == [-1, 0, 1]
    assert ((ids >= 0) == (scene.ids >= 0)).float().mean() > 0.99
    assert ((generated - scene.table_point) @ scene.up).min() > -0.002
    distances = torch.cdist(generated, scene.centers)
    assert ((distances.amin(1) - scene.radius).abs() < 0.3 * scene.radius).float().mean() > 0.8
    expected_ids = torch.stack([ids[scene.ids == index].mode().values for index in range(2)])
    assert torch.equal(result.instance_id[size:], expected_ids[distances.argmin(1)])


def test_scene_is_found_in_any_pose_and_unit_without_sensor(model, scene):
    rotation = torch.from_numpy(Rotation.random(random_state=1).as_matrix())
    result = model(Data(pos=1000 * scene.pos.double() @ rotation + 5e6))
    assert result.instance_id[result.generated].unique().tolist() == [0, 1]


def test_given_instance_ids_are_objects_and_are_kept(model, scene):
    ids = torch.where(scene.ids == 1, 7, -1)
    result = model(Data(pos=scene.pos, instance_id=ids), mode="scene", num_points=50)
    assert torch.equal(result.instance_id, torch.cat([ids, torch.full((50,), 7)]))


def test_scene_mesh_has_closed_component_per_object(model, scene):
    result = model.complete_mesh(scene.pos, sensor_position=[0, 0, 0])
    assert trimesh.Trimesh(result.pos, result.face.T).is_watertight
    assert result.instance_id.unique().tolist() == [0, 1]
    assert compute_distances(scene.pos[scene.ids >= 0], result.pos).quantile(0.95) < 0.003


def test_batch_may_mix_scenes_and_objects(model, scene):
    scans = [Data(pos=scene.pos), Data(pos=torch.tensor(make_scan_and_target("chair")[0]).float())]
    first, second = model(Batch.from_data_list(scans)).to_data_list()
    assert first.instance_id.max() == 1 and (second.instance_id == 0).all()
    flat = Batch.from_data_list(scans)
    result = model(Data(pos=flat.pos, batch=flat.batch))
    assert torch.equal(result.instance_id, torch.cat([first.instance_id, second.instance_id]))


@pytest.mark.parametrize("kind", ["few", "line", "plane", "duplicates", "noise"])
@pytest.mark.filterwarnings("ignore:the scene has no objects")
def test_degenerate_scans_give_finite_points_and_closed_meshes(model, kind):
    scales = torch.tensor({"line": [1, 0, 0], "plane": [1, 1, 0]}.get(kind, [1, 1, 1]))
    pos = 1 + torch.rand(6 if kind == "few" else 9000, 3) * scales
    pos = pos[:90].repeat(100, 1) if kind == "duplicates" else pos
    assert all(model(pos, mode=mode).isfinite().all() for mode in ("auto", "scene"))
    mesh = model.complete_mesh(pos, mode="object")
    assert trimesh.Trimesh(mesh.pos, mesh.face.T).is_watertight


def test_scans_with_different_fields_share_batch(model):
    scans = [Data(pos=torch.rand(50, 3), x=torch.rand(50, size)) for size in (1, 2)]
    results = model([*scans, Data(pos=torch.rand(50, 3), y=3)], num_points=5)
    assert results[1].x.shape == (55, 2) and results[2].y == 3


def test_terrain_is_unchanged_and_message_says_why(model):
    x, y = 50 * torch.rand(2, 60_000, dtype=torch.float64)
    terrain = torch.stack([x + 5e5, y + 5e6, 1.5 * (x / 7).sin() * (y / 9).cos()], 1)
    with pytest.warns(UserWarning, match="has no objects"):
        assert torch.equal(model(terrain), terrain)
    with (
        pytest.warns(UserWarning),
        pytest.raises(ValueError, match="no objects, so there is no mesh"),
    ):
        model.complete_mesh(terrain)


@pytest.mark.parametrize("category", ["chair", "table"])
@pytest.mark.parametrize("sign", [1, -1])
def test_dense_furniture_is_not_scene(category, sign):
    for seed in range(3):
        assert not is_scene(
            sign * torch.tensor(sample_furniture(60_000, seed, category)), None, None
        )


def test_flying_pixels_are_removed():
    face = torch.rand(3000, 3) * torch.tensor([1, 1, 0])
    flying = torch.rand(60, 3) * torch.tensor([0.02, 1, 1]) + torch.tensor([0, 0, 0.15])
    indices = remove_flying_pixels(torch.cat([face, flying]))
    assert indices.max() < 3000 and len(indices) > 2950


def test_unknown_mode_is_rejected(model):
    with pytest.raises(ValueError, match="mode must be one of auto, object, scene, not 'room'"):
        model(torch.rand(50, 3), mode="room")


def test_real_terrain_is_unchanged(model, extract_test_data):
    pos = read_cloud(next(extract_test_data("real_scans").rglob("terrain.laz"))).pos
    with pytest.warns(UserWarning, match="has no objects"):
        assert len(model(pos)) == len(pos)


def test_real_frames_and_sweeps_are_scenes(model, extract_test_data):
    (directory,) = extract_test_data("real_scans").rglob("scenes")
    sweep = extract_test_data("kitti") / "training/velodyne/000114.bin"
    for path, min_count in (
        (directory / "three_bottles.pcd", 3),
        (directory / "mug.pcd", 1),
        (sweep, 3),
    ):
        cloud = read_cloud(path)
        result = model(Data(pos=torch.from_numpy(cloud.pos)), sensor_position=cloud.sensor_position)
        assert len(np.unique(result.instance_id[result.generated])) >= min_count
