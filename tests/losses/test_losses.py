import math

import pytest
import torch
from support import compute_squared_distances
from torch_geometric.data import Data

from lndm_pyg import losses
from lndm_pyg.config import OptimizerSettings
from lndm_pyg.training.loader import collate_samples
from lndm_pyg.training.optimizer import _orthogonalize


def chamfer(x, y):
    pairs = compute_squared_distances(x, y)
    return pairs.amin(0).mean() + pairs.amin(1).mean()


@pytest.mark.parametrize(
    ("epoch", "alpha"), [(0, 0.01), (19, 0.01), (20, 0.05), (79, 0.05), (80, 0.1)]
)
def test_equation_10(epoch, alpha):
    # Four positions, each repeated, so that any FPS subset of four or eight is known.
    target = torch.rand(2, 4, 3)
    stages = [torch.rand(2, size, 3) for size in (4, 8, 16)]
    batch = collate_samples([Data(pos=cloud, target=cloud) for cloud in target])
    per_cloud = [sum(map(chamfer, stage, target)) / 2 for stage in stages]
    actual = losses.compute_multi_scale_loss(stages, batch, losses.LossSettings(), epoch / 400)
    assert actual == pytest.approx(per_cloud[2] + alpha * per_cloud[1] + 2 * alpha * per_cloud[0])


def test_equation_11():
    extract_test_data, fake = (1 / (1 + math.exp(-logit)) for logit in (2.0, -1.0))
    logits = torch.tensor([2.0, -1.0])
    assert losses.compute_discriminator_loss(logits) == pytest.approx(
        -math.log(extract_test_data) - math.log(1 - fake)
    )


@pytest.mark.parametrize(("slope", "limited"), [(1.0, False), (1000.0, True)])
def test_equation_12_and_limit_on_its_gradient(slope, limited):
    fine = torch.zeros(2, requires_grad=True)
    chamfer, logits = 0.002 + fine[0], torch.tensor([2.0, -1.0]) + slope * fine[1]
    actual = losses.compute_generator_loss(
        chamfer, logits, fine, losses.LossSettings(adversarial=0.05)
    )
    fake = 1 / (1 + math.exp(1))
    assert actual.item() == pytest.approx(0.95 * 50 * 0.002 - 0.05 * math.log(fake))
    adversarial_grad = 0.1 * 0.95 * 50 if limited else 0.05 * slope * (1 - fake)
    assert torch.autograd.grad(actual, fine)[0].tolist() == pytest.approx(
        [0.95 * 50, -adversarial_grad]
    )


def test_sinkhorn_detects_nonuniform_density_that_chamfer_does_not():
    uniform = torch.tensor([[0.0, 0, 0]] * 4 + [[1.0, 0, 0]] * 4)
    clustered = torch.tensor([[0.0, 0, 0]] * 7 + [[1.0, 0, 0]], requires_grad=True)
    distance = losses.sinkhorn_distance(clustered[None], uniform[None])
    assert chamfer(clustered, uniform) == 0 < 0.1 < distance <= 3 / 8 + 1e-6
    assert torch.autograd.grad(distance, clustered)[0].isfinite().all()


def test_schedules():
    paper, cosine = OptimizerSettings(schedule="halving"), OptimizerSettings()
    assert [paper.get_learning_rate(epoch / 400) for epoch in (19, 20, 60)] == [
        0.001,
        0.0005,
        0.000125,
    ]
    assert (
        cosine.get_learning_rate(0)
        < cosine.get_learning_rate(0.05)
        > cosine.get_learning_rate(0.5)
        > cosine.get_learning_rate(1)
        > 0
    )


def test_muon_equalizes_singular_values():
    values = torch.linalg.svdvals(
        _orthogonalize(torch.randn(2, 32, 64) * torch.logspace(0, 1.5, 64))
    )
    assert 0.6 < values.min() < values.max() < 1.3
