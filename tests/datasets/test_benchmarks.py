"""MVP and Projected ShapeNet-55, on generated directories in their real layouts."""

import h5py
import numpy as np
import pytest
import torch
from support import CAR, CHAIR, make_tiny_recipe, sample_furniture

from lndm_pyg.datasets import MVP, Projected55
from lndm_pyg.io import write_cloud
from lndm_pyg.training import run_experiment


def make_mvp_arrays(count, first_label):
    shapes = np.stack([sample_furniture(256, first_label + seed) for seed in range(count)]).astype(
        "f4"
    )
    scans = np.stack([shape[view : view + 64] for shape in shapes for view in range(26)])
    return {
        "incomplete_pcds": scans,
        "labels": first_label + np.arange(count).repeat(26),
        "complete_pcds": shapes,
    }


def write_mvp(root, is_older=False):
    for split, count in (("train", 3), ("test", 2)):
        arrays = make_mvp_arrays(count, 0)
        if is_older:
            arrays |= {f"novel_{key}": values for key, values in make_mvp_arrays(1, 15).items()}
        for key, values in arrays.items():
            is_target = key.removeprefix("novel_") == "complete_pcds"
            older_name = f"mvp_{split}_{'gt_256pts' if is_target else 'input'}.h5"
            with h5py.File(
                root / (older_name if is_older else f"MVP_{split.title()}_CP.h5"), "a"
            ) as file:
                file[key] = values
    return root


def write_projected55(root):
    (root / "Projected_ShapeNet-55_noise").mkdir()
    for split, count in (("train", 4), ("test", 2)):
        names = [f"{(CAR, CHAIR)[index % 2]}-{split}{index}" for index in range(count)]
        lines = "".join(f"shapenet_pc/{name}.npy\n" for name in names)
        (root / f"Projected_ShapeNet-55_noise/{split}.txt").write_text(lines)
        for seed, name in enumerate(names):
            points = sample_furniture(256, seed).astype("f4")
            write_cloud(root / f"shapenet_pc/{name}.npy", points)
            for view in range(16):
                directory = root / "projected_partial_noise" / name.replace("-", "/") / "models"
                write_cloud(directory / f"{view}.pcd", points[: 100 + view])
    return root


@pytest.mark.parametrize("is_older", [False, True])
def test_mvp_scan_belongs_to_its_shape(tmp_path, is_older):
    dataset = MVP(write_mvp(tmp_path, is_older), "test", shape_points=256)
    assert len(dataset) == 26 * (2 + is_older)
    for index in (0, 25, 26, len(dataset) - 1):
        assert torch.equal(dataset[index].pos, dataset[index].target[index % 26 :][:64])
    assert dataset.get_category(26) == "cabinet"
    assert dataset.get_category(len(dataset) - 1) == ("skateboard" if is_older else "cabinet")
    train, val = (set(MVP(tmp_path, split, shape_points=256).names) for split in ("train", "val"))
    assert len(train | val) == 26 * (3 + is_older) and val and not train & val


def test_projected55_samples_views_in_training_alone(tmp_path):
    root = write_projected55(tmp_path)
    train, test = Projected55(root, "train"), Projected55(root, "test")
    assert len({len(train[0].pos) for _ in range(200)}) == 16
    assert torch.equal(test[1].pos, test[1].target[:100]) and test.get_category(1) == "chair"
    assert len(Projected55(root, "test", input_points=40)[0].pos) == 40


@pytest.mark.parametrize(
    ("dataset_class", "expected"),
    [(MVP, "MVP_Train_CP.h5"), (Projected55, "projected_partial_noise/<synset>")],
)
def test_wrong_layout_shows_expected_one(tmp_path, dataset_class, expected):
    with pytest.raises(ValueError, match=expected):
        dataset_class(tmp_path)


def test_mvp_with_other_target_size_is_rejected(tmp_path):
    with pytest.raises(ValueError, match=r"(?s)no complete_pcds of shape any x 2048 x 3.*expects"):
        MVP(write_mvp(tmp_path))


@pytest.mark.parametrize(
    ("name", "write"), [("mvp", write_mvp), ("projected55", write_projected55)]
)
def test_recipe_trains_and_reports(tmp_path, name, write):
    recipe = make_tiny_recipe(write(tmp_path), "lndm", name, epochs=1)
    mean = run_experiment(recipe, tmp_path / "run").mean
    assert mean.get("cd_l2_x10000") == (
        pytest.approx(10 * mean["cd_l2"]) if name == "mvp" else None
    )
