import numpy as np
import pytest
import support
import torch
from scipy.spatial import KDTree

from lndm_pyg.datasets import Pretraining, SeededDataset
from lndm_pyg.datasets.procedural import FAMILY_WEIGHTS, generate_mesh, normalize_mesh
from lndm_pyg.transforms import Normalizer, depth_artifacts


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return support.write_pretraining(tmp_path_factory.mktemp("shapes"))


@pytest.mark.parametrize("family", FAMILY_WEIGHTS)
def test_procedural_meshes_are_finite_varied_and_seeded(family):
    meshes = [
        normalize_mesh(generate_mesh(family, np.random.default_rng(seed)))
        for seed in (*range(8), 0)
    ]
    assert all(mesh.shape[1:] == (3, 3) and np.isfinite(mesh).all() for mesh in meshes)
    assert len({mesh.tobytes() for mesh in meshes}) == 8


def test_splits_exclude_test_and_unlisted_sources(root):
    train, val, test = (
        {shape.complete for shape in Pretraining(root, split, meshes=40, shape_points=256).shapes()}
        - {None}
        for split in ("train", "val", "test")
    )
    assert train and val and not train & val
    assert all("/custom/" in path for path in train | val)
    assert all("/ycb/" in path for path in test)


def test_scans_lie_on_their_targets_and_normalize_to_equal_keys(root):
    dataset, normalizer = (
        SeededDataset(Pretraining(root, meshes=12, shape_points=4096)),
        Normalizer(frame="estimated", up="y"),
    )
    samples = [dataset[seed % 12, seed] for seed in range(100)]
    distances = [np.median(KDTree(data.target).query(data.pos)[0]) for data in samples]
    assert np.quantile(distances, 0.95) < 0.02
    samples = [normalizer.normalize_sample(data) for data in samples]
    assert len({frozenset(data.keys()) for data in samples}) == 1
    hint_rates = (torch.cat([data.hints for data in samples])[:, [0, 3, 9]] != 0).float().mean(0)
    assert ((hint_rates > 0.02) & (hint_rates < 0.6)).all()


@pytest.mark.parametrize(
    "artifact", depth_artifacts.ARTIFACTS, ids=lambda artifact: artifact.__name__
)
def test_each_artifact_changes_depth_image(artifact):
    centers = depth_artifacts.PIXEL_CENTERS
    squared_depth = 0.16 - centers**2 - centers[:, None] ** 2
    sphere = np.where(
        squared_depth > 0, -np.sqrt(squared_depth.clip(0)), depth_artifacts.BACKGROUND
    )
    result = artifact(sphere.copy(), np.random.default_rng(2))
    is_kept = (result < depth_artifacts.BACKGROUND) & (sphere < depth_artifacts.BACKGROUND)
    assert not np.array_equal(result, sphere)
    assert is_kept.any() and np.median(np.abs(result - sphere)[is_kept]) < 0.01
