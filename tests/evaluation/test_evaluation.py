import json
import runpy
import sys
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import support
import torch
from scipy.spatial import KDTree

from lndm_pyg import complete
from lndm_pyg.datasets import DATASETS
from lndm_pyg.evaluation import Report, evaluate
from lndm_pyg.geometry import Box
from lndm_pyg.io import read_cloud, write_cloud
from lndm_pyg.models import MODELS
from lndm_pyg.training import load_recipe

ROOT = Path(__file__).parents[2]


def compute_scipy_scores(output, target):
    forward_distances = KDTree(target).query(output)[0]
    backward_distances = KDTree(output).query(target)[0]
    precision, recall = (forward_distances < 0.01).mean(), (backward_distances < 0.01).mean()
    return {
        "cd_l1": 1000 * (forward_distances.mean() + backward_distances.mean()) / 2,
        "cd_l2": 1000 * ((forward_distances**2).mean() + (backward_distances**2).mean()),
        "f_score": 2 * precision * recall / (precision + recall),
    }


@pytest.mark.filterwarnings("ignore:.*padding")
def test_real_pcn_scores_equal_scipy_on_single_completions(extract_test_data, weights_path):
    root = extract_test_data("pcn_test_pairs")
    report = evaluate(load_recipe("pcn", root), weights_path)
    by_category = {}
    for path in sorted(root.glob("test/complete/*/*.pcd")):
        partial = read_cloud(root / "test/partial" / path.parent.name / path.stem / "00.pcd").pos
        scores = compute_scipy_scores(
            complete(partial, weights_path, aligned=True), read_cloud(path).pos
        )
        by_category.setdefault(path.parent.name, []).append(list(scores.values()))
    expected = np.mean([np.mean(rows, axis=0) for rows in by_category.values()], axis=0)
    assert [report.mean[key] for key in scores] == pytest.approx(expected, rel=1e-5)
    assert len(report.per_sample) == 61


def test_reports_repeat_and_are_saved(weights_path, tmp_path):
    recipe = load_recipe("pcn", support.write_pcn(tmp_path / "pcn"))
    report = evaluate(recipe, weights_path, tmp_path / "out", emd=True, predictions=True)
    assert evaluate(recipe, weights_path, emd=True).per_sample == report.per_sample
    assert json.loads((tmp_path / "out/results.json").read_text())["mean"]["emd"] > 0
    first = report.per_sample[0]
    output = read_cloud(tmp_path / "out/predictions" / f"{first['name']}.ply").pos
    target = read_cloud(tmp_path / "pcn/test/complete" / f"{first['name']}.pcd").pos
    assert first["cd_l1"] == pytest.approx(compute_scipy_scores(output, target)["cd_l1"])


def test_whole_shape_weights_are_not_scored_as_gap(weights_path, tmp_path):
    with pytest.raises(ValueError, match="predict whole shapes"):
        evaluate(load_recipe("modelnet", support.write_modelnet(tmp_path)), weights_path)


def test_categories_weigh_equally_and_names_stay_text(tmp_path):
    rows = [
        {"name": "=1+1", "category": category, "cd_l1": error}
        for category, error in [("a", 1), ("a", 3), ("<b>|", 8)]
    ]
    report = Report(rows, [], [])
    report.save(tmp_path)
    assert report.mean == {"cd_l1": 5}
    assert r"\<b\>\|" in (tmp_path / "results.md").read_text()
    assert "'=1+1" in (tmp_path / "samples.csv").read_text()


def run(script, *arguments):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as exit_info:
        patch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(ROOT / script), run_name="__main__")
    assert exit_info.value.code == 0


FAST_SETTINGS = [
    *(f"network.{key}={value}" for key, value in support.TINY["paper"].items()),
    *["model=paper", "epochs=1", "data.shape_points=256"],
]


@pytest.mark.parametrize(
    ("name", "write", "table"),
    [
        ("pcn", support.write_pcn, "test"),
        ("shapenet", support.write_shapenet_part, "test"),
        ("shapenet55", support.write_shapenet55, "test"),
        ("completion3d", support.write_completion3d, "test"),
        ("modelnet", support.write_modelnet, "test"),
        ("folder", support.write_modelnet, "test"),
    ],
)
def test_each_script_runs_from_raw_files_to_its_table(tmp_path, name, write, table, capsys):
    write(tmp_path / "data")
    run(f"datasets/prepare_{name}.py", tmp_path / "data")
    run(
        f"train/{name}.py",
        tmp_path / "data",
        tmp_path / "run",
        *FAST_SETTINGS,
        *["data.crop_points=256"] * (name in ("shapenet", "shapenet55", "modelnet")),
    )
    assert "| chair " in capsys.readouterr().out
    assert json.loads((tmp_path / "run" / table / "results.json").read_text())["mean"]["cd_l2"] > 0


def test_kitti_is_fine_tuned_and_scored(tmp_path, weights_path):
    support.write_kitti_cars(tmp_path / "kitti")
    pcn = support.write_pcn(tmp_path / "pcn")
    run("datasets/prepare_kitti.py", tmp_path / "kitti", f"data.reference={pcn}")
    run("train/kitti.py", tmp_path / "kitti", pcn, weights_path, tmp_path / "run", "epochs=1")
    results = json.loads((tmp_path / "run/test/results.json").read_text())
    assert results["mean"]["mmd"] > 0 < results["mean"]["fidelity"]
    assert results["mean"]["consistency"] == pytest.approx(0, abs=1e-3)  # It is one car, rotated.
    assert "MMD is against 7 reference cars." in results["notes"]


def test_comparison_has_run_per_model_and_seed(tmp_path):
    with (
        mock.patch("lndm_pyg.training.run_study") as study,
        mock.patch("lndm_pyg.evaluation.compare_runs"),
    ):
        run("train/comparison.py", tmp_path, tmp_path / "run", "minutes=10", "--seeds", 2)
    recipes = study.call_args.args[0].values()
    assert {(recipe.model, recipe.seed) for recipe in recipes} == set(product(MODELS, (0, 1)))
    assert {(recipe.minutes, recipe.epochs) for recipe in recipes} == {(10, None)}


def test_starter_script_writes_weights_that_complete_scan(tmp_path, monkeypatch):
    monkeypatch.setitem(DATASETS, "starter", None)  # The script registers it; this undoes that.
    support.write_modelnet(tmp_path / "data/ModelNet10")
    write_cloud(tmp_path / "data/modelnet40_1024/car/train/a.npy", support.sample_furniture(200))
    tiny = [f"network.{key}={value}" for key, value in support.TINY["lndm"].items()]
    fast_settings = ["epochs=1", "data.views=1", "data.shape_points=256"]
    run("train/starter.py", tmp_path / "data", tmp_path / "run", *tiny, *fast_settings)
    half, full = (
        complete(support.make_half_scan(), tmp_path / "run" / f"{name}.safetensors")
        for name in ("starter", "last")
    )
    np.testing.assert_allclose(np.median(np.abs(half - full)[400:]), 0, atol=1e-3)


@pytest.mark.parametrize(("script", "runs"), [("ablation", 4), ("missing_ratio", 3)])
def test_each_study_reports_distinct_runs(tmp_path, script, runs):
    run(
        f"train/{script}.py",
        "modelnet",
        support.write_modelnet(tmp_path / "data"),
        tmp_path / "run",
        *FAST_SETTINGS,
        "data.crop_points=256",
    )
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert len({scores["cd_l2"] for scores in results.values()}) == runs


def test_shapenet55_reports_three_difficulties(weights_path, tmp_path):
    report = evaluate(load_recipe("shapenet55", support.write_shapenet55(tmp_path)), weights_path)
    errors = {name: scores["cd_l2"] for name, scores in report.extra_rows.items()}
    assert list(errors) == ["25% missing", "50% missing", "75% missing"]
    assert list(errors.values()) == sorted(errors.values())
    assert report.mean["cd_l2"] == pytest.approx(np.mean(list(errors.values())))


def test_kitti_scores_what_complete_returns(weights_path, tmp_path):
    car = support.write_kitti_cars(tmp_path / "kitti")
    write_cloud(tmp_path / "kitti/cars/frame_2_car_0.pcd", np.array([[12.0, 3, -1]]))
    report = evaluate(
        load_recipe("kitti", tmp_path / "kitti"), weights_path, tmp_path, predictions=True
    )
    expected = complete(car, weights_path, boxes=[Box.upright(np.zeros(3), [4, 2, 2], 0)])
    actual = read_cloud(tmp_path / "predictions/frame_1_car_0.ply").pos
    np.testing.assert_allclose(actual, expected[:, [0, 2, 1]] * [1, 1, -1] / 4, atol=1e-4)
    assert len(report.per_sample) == 3


def test_pretrain_script_reduces_loss(tmp_path):
    sizes = {
        "width": 64,
        "stages": 1,
        "depth": 1,
        "tokens": 16,
        "seeds": 16,
        "centers": 32,
        "input_points": 128,
    }
    settings = [f"network.{key}={value}" for key, value in sizes.items()]
    settings += [
        "epochs=6",
        "validations=6",
        "batch_size=4",
        "data.meshes=24",
        "data.shape_points=1024",
    ]
    run(
        "train/pretrain.py",
        support.write_pretraining(tmp_path / "data"),
        tmp_path / "run",
        *settings,
    )
    history = torch.load(tmp_path / "run/state.pt")["progress"]["history"]
    assert history[-1]["chamfer_loss"] < 0.9 * history[0]["chamfer_loss"]
    assert (
        len(complete(support.make_half_scan(), tmp_path / "run/surface.safetensors", num_points=9))
        == 409
    )
