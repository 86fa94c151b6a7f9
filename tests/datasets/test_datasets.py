import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import support
import torch
import trimesh
from scipy.spatial import KDTree
from support import CAR, make_half_scan, sample_furniture
from torch_geometric.loader import DataLoader

from lndm_pyg import datasets
from lndm_pyg.datasets import KITTI, PCN, Completion3D, Folder, ModelNet, ShapeNet55, ShapeNetPart
from lndm_pyg.geometry import normalize_to_unit_sphere
from lndm_pyg.io import read_cloud, write_cloud

SMALL = {"shape_points": 256, "views": 1}


@pytest.mark.parametrize("layout", ["pcd", "ply"])
def test_pcn_layouts(tmp_path, layout):
    support.write_pcn(tmp_path, layout)
    assert [len(PCN(tmp_path, split)) for split in ("train", "val", "test")] == [6, 2, 5]
    train, test = PCN(tmp_path), PCN(tmp_path, "test", categories=["Car"])
    assert {len(train[0].pos) for _ in range(20)} == {32, 33}  # Both views, without their padding.
    assert (test.categories, len(test)) == (["car"], 3)
    complete_points = read_cloud(tmp_path / "test" / "complete" / CAR / f"test0.{layout}").pos
    assert np.array_equal(test[0].target, complete_points)
    batch = next(
        iter(
            DataLoader(pickle.loads(pickle.dumps(test)), 2, follow_batch=["target"], num_workers=1)
        )
    )
    assert batch.target_ptr.tolist() == [0, 256, 512]


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("part", [f"complete/{CAR}/test0.pcd", f"partial/{CAR}/test0/00.pcd"])
def test_missing_or_damaged_test_file_is_named(tmp_path, part, listed):
    path = support.write_pcn(tmp_path) / "test" / part
    if not listed:
        (tmp_path / "PCN.json").unlink()
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match=f"{part}: is truncated"):
        PCN(tmp_path, "test")
    path.unlink()
    with pytest.raises(ValueError, match="test0: is missing"):
        PCN(tmp_path, "test")


@pytest.mark.parametrize("dataset_class", datasets.DATASETS.values())
@pytest.mark.parametrize("directory", ["", "absent"])
def test_invalid_directory_shows_layout(tmp_path, dataset_class, directory):
    with pytest.raises(ValueError) as error:
        dataset_class(tmp_path / directory, "test")
    assert dataset_class.layout in str(error.value)


def test_unknown_names_list_valid_ones(tmp_path):
    support.write_pcn(tmp_path)
    with pytest.raises(ValueError, match="'boot'; choose from car, chair"):
        PCN(tmp_path, categories=["boot"])
    with pytest.raises(ValueError, match=r"data\.view; choose from .*views"):
        PCN.resolve_settings(tmp_path, {"view": 3})


def test_cache_follows_its_sources_and_does_not_modify_them(tmp_path):
    support.write_pcn(tmp_path)
    files = sorted(tmp_path.rglob("*"))
    first = PCN(tmp_path, "test").cache.path
    built = first.stat().st_mtime_ns
    assert PCN(tmp_path, "test").cache.path.stat().st_mtime_ns == built
    assert len(PCN(tmp_path, "test", shape_points=100)[0].target) == 100
    write_cloud(tmp_path / "test" / "complete" / CAR / "test0.pcd", sample_furniture(77))
    assert len(PCN(tmp_path, "test")[0].target) == 77
    assert not first.exists()
    assert sorted(tmp_path.rglob("*")) == files


def test_parallel_build_equals_serial_one(tmp_path, monkeypatch):
    support.write_shapenet55(tmp_path / "data", {"test": 140}, points=32)
    built = []
    for threads in (1, 2):
        monkeypatch.setenv("LNDM_CACHE", os.fspath(tmp_path / str(threads)))
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        cache = ShapeNet55(tmp_path / "data", "test").cache
        built.append([cache.read_cloud(shape, 0) for shape in range(140)])
    assert np.array_equal(*built)


def test_shapenet55_tests_each_corner(tmp_path):
    support.write_shapenet55(tmp_path, points=8192)
    test = ShapeNet55(tmp_path, "test", missing=0.75)
    assert (len(test), len(test[0].pos), len(test[0].target)) == (16, 2048, 8192)
    assert test[0].pos.mean(0).sum() < 0 < test[7].pos.mean(0).sum()
    assert test[0].target.norm(dim=1).max() == pytest.approx(1)
    assert len(ShapeNet55(tmp_path)) + len(ShapeNet55(tmp_path, "val")) == 5


def test_completion3d_never_validates_on_what_it_scores(tmp_path):
    support.write_completion3d(tmp_path)
    train, val, test = (
        Completion3D.open_split(tmp_path, split).names for split in ("train", "val", "test")
    )
    assert sorted(train + val) == sorted(Completion3D(tmp_path, "train").names)
    assert test == Completion3D(tmp_path, "val").names


def test_modelnet_keeps_duplicate_in_test_alone(tmp_path):
    support.write_modelnet(tmp_path)
    shutil.copy(tmp_path / "chair/test/chair_3.off", tmp_path / "table/train/copy.off")
    names = [ModelNet(tmp_path, split).names for split in ("train", "val", "test")]
    assert [len(names[0] + names[1]), len(names[2])] == [6, 4]
    assert "table/copy" not in names[0] + names[1]
    assert [len(cloud) for cloud in (ModelNet(tmp_path)[0][key] for key in ("pos", "target"))] == [
        1536,
        512,
    ]


def test_directory_split_is_stable_as_files_are_added(tmp_path):
    splits = []
    for numbers in (range(30), range(30, 40)):
        for index in numbers:
            write_cloud(
                tmp_path / f"{index}.PLY", 1000 * sample_furniture(200 + index, index) + 5e6
            )
        splits.append(
            [set(Folder(tmp_path, split, **SMALL).names) for split in ("train", "val", "test")]
        )
    assert all(old and old <= new for old, new in zip(*splits, strict=True))
    assert sum(map(len, splits[1])) == len(set.union(*splits[1])) == 40
    assert Folder(tmp_path, **SMALL)[0].target.norm(dim=1).max() == pytest.approx(1)


@pytest.mark.parametrize("pattern", ["{}.xyz", "{}_1.ply", "{}/a.pcd"])
def test_directory_of_pairs(tmp_path, pattern):
    for index in range(4):
        complete_points = sample_furniture(100, index) + [4e6, 0, 0]
        write_cloud(tmp_path / "complete" / f"s_{index}.npy", complete_points)
        write_cloud(tmp_path / "partial" / pattern.format(f"s_{index}"), complete_points[:30])
    data = Folder(tmp_path)[0]
    assert torch.equal(data.pos, data.target[:30])
    write_cloud(tmp_path / "partial" / "orphan.ply", make_half_scan())
    with pytest.raises(ValueError, match=r"orphan\.ply: has no complete shape"):
        Folder(tmp_path)


def test_kitti_cars_lie_in_their_box_frame(tmp_path):
    car = support.write_kitti_cars(tmp_path)
    cars = KITTI(tmp_path)
    assert cars.list_tracks() == [[0, 1, 2]]
    for data in cars:
        np.testing.assert_allclose(data.pos, car[:, [0, 2, 1]] * [1, 1, -1] / 4, atol=1e-6)


def test_real_kitti_frames(extract_test_data):
    counts = [9, 67, 680, 77, 26, 354, 178, 152, 42, 31, 20, 48, 523, 11]
    assert [len(data.pos) for data in KITTI(extract_test_data("kitti"))] == counts


def test_real_shapenet_part(extract_test_data):
    root = extract_test_data("shapenet_part")
    assert [
        len(ShapeNetPart(root / "shapenet_part", split)) for split in ("train", "val", "test")
    ] == [144, 18, 18]
    normal = root / "shapenet_part_normal"
    absent = "212e0563473156e255483301a044235"  # This sample's lists name a shape without a file.
    with pytest.raises(ValueError, match=f"{absent}.txt: is part of the dataset"):
        ShapeNetPart(normal)
    assert ShapeNetPart(normal, categories=["table"])[0].target.shape == (512, 3)


def test_real_completion3d(extract_test_data):
    (data,) = Completion3D(extract_test_data("benchmark_samples") / "completion3d", "val")
    assert data.pos.shape == data.target.shape == (2048, 3)


def get_split_signatures(root):
    return [set(Folder(root, split, **SMALL).signatures) for split in ("train", "val", "test")]


def test_directory_split_depends_on_geometry_alone(tmp_path):
    datasets.write_furniture(tmp_path / "a", 40)
    expected = get_split_signatures(tmp_path / "a")
    (tmp_path / "a/chair").rename(tmp_path / "a/seat")
    for path in list(tmp_path.glob("a/seat/*.off")):
        trimesh.load(path).apply_scale(1000).export(path.with_name(f"twin{path.stem}.stl"))
    assert get_split_signatures(tmp_path / "a") == get_split_signatures(tmp_path) == expected
    assert get_split_signatures(tmp_path / "a/table")[2] <= expected[2]
    assert sum(map(len, expected)) == len(set.union(*expected)) == 40


def test_directory_layout_variants(tmp_path):
    for index, name in enumerate(
        ["Training/a/0", "Training/b/1", "Training/b/2", "Testing/b/3", "run/predictions/a/4"]
    ):
        write_cloud(
            tmp_path / f"data/{name}.ply",
            np.pad(sample_furniture(200, index) + 5, ((0, 50), (0, 0))),
        )
    write_cloud(tmp_path / "elsewhere/5.ply", sample_furniture(200, 5))
    (tmp_path / "data/Testing/c").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/loop").symlink_to(tmp_path / "data")
    train, val, test = (
        Folder(tmp_path / "data", split, **SMALL) for split in ("train", "val", "test")
    )
    assert (sorted(train.names + val.names), test.names) == (["a/0", "b/1", "b/2"], ["b/3", "c/5"])
    assert train.categories == val.categories == test.categories == ["a", "b", "c"]
    assert len(test[0].target) == 200
    assert (test[1:].get_name(0), test[1:].labels.tolist()) == ("c/5", [2])


def test_threads_read_correct_samples(tmp_path):
    dataset = PCN(support.write_pcn(tmp_path), "test")
    expected = [data.target for data in dataset]
    with ThreadPoolExecutor(4) as pool:
        assert all(
            pool.map(
                lambda index: torch.equal(dataset[index % 5].target, expected[index % 5]),
                range(2000),
            )
        )


def test_pcn_authors_layout_and_single_point_partial(tmp_path):
    write_cloud(tmp_path / f"test/complete/{CAR}/a.pcd", sample_furniture(100))
    write_cloud(tmp_path / f"test/partial/{CAR}/a.pcd", make_half_scan(30))
    assert len(PCN(tmp_path, "test")[0].pos) == 30
    write_cloud(tmp_path / f"test/partial/{CAR}/a.pcd", np.ones((1, 3)))
    with pytest.raises(ValueError, match=r"partial.*a\.pcd: has fewer than two"):
        PCN(tmp_path, "test")


def test_deleted_cache_is_reported(tmp_path):
    dataset = PCN(support.write_pcn(tmp_path), "test")
    dataset.cache.path.unlink()
    with pytest.raises(ValueError, match="rebuild the cache"):
        dataset[0]


def test_shapenet_part_normalizes_then_samples_with_replacement(tmp_path):
    dataset = ShapeNetPart(support.write_shapenet_part(tmp_path, points=2700), "test")
    points = torch.cat([dataset[0].pos, dataset[0].target, dataset[0].pos]).unique(dim=0)
    shape = normalize_to_unit_sphere(dataset.cache.read_cloud(0, 0))
    assert KDTree(shape).query(points)[0].max() < 1e-6
    assert len(dataset[0].pos.unique(dim=0)) < 1250
