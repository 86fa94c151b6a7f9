"""The academic weights, with the bounds that they met as the first release's default."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from support import (
    ACADEMIC_WEIGHTS,
    compute_cd_l1,
    make_half_scan,
    make_scan_and_target,
    sample_furniture,
)

from lndm_pyg import Completer
from lndm_pyg.datasets import FURNITURE_CATEGORIES
from lndm_pyg.evaluation import evaluate
from lndm_pyg.geometry import Box, make_z_rotation
from lndm_pyg.io import read_cloud, read_kitti_boxes, write_cloud
from lndm_pyg.metrics import unseen_f_score
from lndm_pyg.training import load_recipe


@pytest.fixture(scope="module")
def model():
    return Completer(ACADEMIC_WEIGHTS, "cpu")


@pytest.mark.parametrize("category", FURNITURE_CATEGORIES)
def test_unseen_surface_is_recovered_at_any_heading(model, category):
    scan, target = make_scan_and_target(category)
    errors = []
    for rotation in (make_z_rotation(angle) for angle in (0, 0.7, np.pi / 2, 4)):
        completed = model(scan @ rotation) @ rotation.T
        errors.append(compute_cd_l1(completed, target))
        generated = torch.tensor(completed[len(scan) :])
        assert unseen_f_score(generated, torch.tensor(target), scan=torch.tensor(scan)) > 0.9
    assert max(errors) < 0.7 * compute_cd_l1(scan, target)
    assert max(errors) < 1.01 * min(errors)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("category", FURNITURE_CATEGORIES)
def test_points_added_to_whole_shape_are_near_its_surface(model, category, seed):
    _, target = make_scan_and_target(category, seed)
    distances = KDTree(target).query(model(target[:4000])[4000:])[0]
    assert np.quantile(distances, 0.99) < 0.03 * np.linalg.norm(np.ptp(target, axis=0))


@pytest.mark.parametrize("category", FURNITURE_CATEGORIES)
def test_missing_leg_is_generated(model, category):
    target = sample_furniture(4000, category=category)
    is_leg = (target[:, :2] > 0).all(1) & (target[:, 2] < 0.3 * target[:, 2].min())
    before, after = (
        KDTree(points).query(target[is_leg])[0].mean()
        for points in (target[~is_leg], model(target[~is_leg]))
    )
    assert after < before / 2


def test_box_sets_size_of_mostly_hidden_object(model):
    target = sample_furniture(4000, category="table")
    end = target[target[:, 0] < 0.7 * target[:, 0].min()][:100]
    box = Box.upright(np.zeros(3), 1.02 * np.ptp(target, axis=0), 0)
    extent = np.ptp(model(end, boxes=[box])[100:], axis=0)
    np.testing.assert_allclose(extent, np.ptp(target, axis=0), rtol=0.15)


def test_evaluation_scores_what_complete_returns(model, tmp_path):
    scan, target = make_half_scan().astype(np.float32), sample_furniture(800).astype(np.float32)
    write_cloud(tmp_path / "test/partial/03001627/a/00.pcd", scan)
    write_cloud(tmp_path / "test/complete/03001627/a.pcd", target)
    report = evaluate(load_recipe("pcn", tmp_path, data={"up": "z"}), ACADEMIC_WEIGHTS)
    expected = 1000 * compute_cd_l1(model(scan, up="z"), target)
    assert report.mean["cd_l1"] == pytest.approx(expected, rel=1e-4)


def test_scores_on_pcn_pairs(extract_test_data):
    report = evaluate(load_recipe("pcn", extract_test_data("pcn_test_pairs")), ACADEMIC_WEIGHTS)
    assert report.mean["cd_l1"] < 11.15
    assert report.mean["f_score"] > 0.69


def test_scores_on_real_scans(model, extract_test_data):
    scores = []
    for path in sorted(extract_test_data("real_scans").rglob("pairs/*.npz")):
        scan, target = (torch.from_numpy(np.load(path)[key]) for key in ("partial", "complete"))
        scores.append(unseen_f_score(model(scan)[len(scan) :], target, scan=scan))
    assert np.mean(scores) > 0.49


def test_real_kitti_cars_fill_their_boxes(model, extract_test_data):
    base = extract_test_data("kitti") / "training"
    scene = read_cloud(base / "velodyne/000114.bin").pos
    for box in read_kitti_boxes(base / "label_2/000114.txt", base / "calib/000114.txt")[:7]:
        car = model(scene, boxes=[box])[len(scene) :]
        np.testing.assert_allclose(np.ptp(car @ box.axes, axis=0), box.size, rtol=0.2)
