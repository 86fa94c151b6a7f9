"""The shipped weights. The score bounds are the model card's figures, with a margin."""

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from support import compute_cd_l1, make_scan_and_target
from torch_geometric.data import Data

from lndm_pyg import Completer
from lndm_pyg.datasets import FURNITURE_CATEGORIES
from lndm_pyg.metrics import unseen_f_score
from lndm_pyg.models import STARTER_PATH, load_weights
from lndm_pyg.training import load_recipe, train


@pytest.fixture(scope="module")
def model():
    return Completer(device="cpu")


@pytest.mark.parametrize("category", FURNITURE_CATEGORIES)
def test_generated_points_do_not_repeat_scan(model, category):
    scan, target = make_scan_and_target(category)
    distances = KDTree(scan).query(model(scan)[len(scan) :])[0]
    assert (distances < 0.005 * np.linalg.norm(np.ptp(target, axis=0))).mean() < 0.1


@pytest.mark.parametrize("category", FURNITURE_CATEGORIES)
def test_result_is_equivariant_to_pose_scale_and_point_order(model, category):
    scan, _ = make_scan_and_target(category)
    expected = model(scan)[len(scan) :]
    rng = np.random.default_rng(0)
    for seed, scale in enumerate((1e-3, 1, 500)):
        rotation, shift = Rotation.random(random_state=seed).as_matrix(), 1e3 * rng.random(3)
        generated = model(rng.permutation(scan) @ rotation * scale + shift)[len(scan) :]
        assert compute_cd_l1((generated - shift) / scale @ rotation.T, expected) < 0.005


@pytest.mark.parametrize("category", FURNITURE_CATEGORIES)
def test_unseen_surface_is_recovered(model, category):
    scan, target = map(torch.tensor, make_scan_and_target(category))
    assert unseen_f_score(model(scan)[len(scan) :], target, scan=scan) > 0.75


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("category", FURNITURE_CATEGORIES)
def test_whole_shape_gains_no_false_points(model, category, seed):
    _, target = make_scan_and_target(category, seed)
    distances = KDTree(target).query(model(target[:4000])[4000:])[0]
    assert (distances > 0.02 * np.linalg.norm(np.ptp(target, axis=0))).sum() < 0.002 * 4000


def test_fine_tuning_starts_from_shipped_weights_and_updates_them(furniture_directory, tmp_path):
    settings = {"epochs": 1, "batch_size": 4, "data": {"views": 1, "shape_points": 1024}}
    train(load_recipe("folder", furniture_directory, init="starter", **settings), tmp_path)
    before, after = (
        torch.nn.utils.parameters_to_vector(load_weights(path).network.parameters())
        for path in (STARTER_PATH, tmp_path / "last.safetensors")
    )
    assert 0 < (after - before).norm() < 0.1 * before.norm()


def test_data_gets_unit_normals_and_confidences(model):
    result = model(Data(pos=torch.tensor(make_scan_and_target("chair")[0])), num_points=3000)
    confidence, normal = result.confidence[result.generated], result.normal[result.generated]
    assert len(confidence) == 3000
    assert 0 < confidence.min() < confidence.max() <= 1
    np.testing.assert_allclose(normal.norm(dim=1), 1, atol=1e-4)


def test_scores_on_real_scans(model, extract_test_data):
    scores = []
    for path in sorted(extract_test_data("real_scans").rglob("pairs/*.npz")):
        scan, target = (torch.from_numpy(np.load(path)[key]) for key in ("partial", "complete"))
        scores.append(unseen_f_score(model(scan)[len(scan) :], target, scan=scan))
    assert np.mean(scores) > 0.5
