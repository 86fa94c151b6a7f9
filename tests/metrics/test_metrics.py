from itertools import permutations

import pytest
import torch
from support import make_ragged_batch, sample_furniture

from lndm_pyg import metrics
from lndm_pyg.metrics import (
    chamfer_distance,
    density_aware_chamfer_distance,
    f_score,
    mmd,
    unidirectional_chamfer_distance,
    unidirectional_hausdorff_distance,
)

A, B = torch.tensor([[0.0, 0, 0]]), torch.tensor([[3.0, 4, 0], [0, 0, 1]])


@pytest.mark.parametrize(("squared", "expected"), [(True, [1, 13, 14]), (False, [1, 3, 2])])
def test_both_conventions(squared, expected):
    actual = [
        chamfer_distance(A, B, squared=squared, direction=direction)
        for direction in ("x_to_y", "y_to_x", "both")
    ]
    assert actual == expected


@pytest.mark.parametrize("squared", [True, False])
def test_chamfer_equals_brute_force_in_values_and_gradients(squared):
    (x, batch_x), (y, batch_y) = make_ragged_batch([40, 1, 300]), make_ragged_batch([7, 90, 200])
    x, y = x.requires_grad_(), y.requires_grad_()
    per_cloud = []
    for cloud in range(3):
        pairs = (x[batch_x == cloud, None] - y[batch_y == cloud]).norm(dim=2) ** (1 + squared)
        per_cloud.append((pairs.amin(0).mean() + pairs.amin(1).mean()) / (2 - squared))
    expected = torch.stack(per_cloud)
    actual = chamfer_distance(x, y, batch_x, batch_y, squared, reduction="none")
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(out.sum(), (x, y)) for out in (actual, expected))
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_zero_distance_has_finite_gradient(dtype):
    x = torch.rand(2, 50, 3, dtype=dtype, requires_grad=True)
    loss = chamfer_distance(x, x.detach(), squared=False)
    loss.backward()
    assert loss == 0
    assert (x.grad == 0).all()


def test_f_score_threshold_is_strict_plain_distance():
    assert [f_score(A, A + torch.tensor([offset, 0, 0])) for offset in (0.05, 0.005)] == [0, 1]
    assert f_score(A, B, threshold=1.0) == 0
    assert f_score(A, B, threshold=1.5) == pytest.approx(2 / 3)


def test_invalid_clouds_are_rejected():
    for args, message in [
        ((A[:0], B), "empty"),
        ((A, B, torch.tensor([0]), torch.tensor([0, 1])), "cloud 1 of the batch is empty"),
        ((A, B / 0), "NaN"),
        ((A, B[:, :2]), "dimensions"),
        ((A[0], B), "shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            chamfer_distance(*args)


def test_emd_is_best_matching():
    x, y = torch.rand(2, 6, 3)
    best = min((x - y[list(order)]).norm(dim=1).mean() for order in permutations(range(6)))
    assert metrics.earth_movers_distance(x, y) == pytest.approx(best)


def test_fidelity_and_consistency():
    assert (metrics.fidelity(B, A), metrics.fidelity(B, A, squared=True)) == (3, 13)
    assert metrics.consistency([[A, B, B], [A, A], [B]]) == 3.5


def test_mmd_equals_brute_force_and_its_bounds_hold():
    shapes = [torch.tensor(sample_furniture(300 + seed, seed)).float() for seed in range(55)]
    clouds, references = shapes[:5], shapes[5:]
    exact = torch.tensor([[chamfer_distance(x, y) for y in references] for x in clouds]).double()
    assert torch.equal(metrics.minimal_matching_distance(clouds, references), exact.amin(1))
    bounds = mmd._compute_lower_bounds(
        mmd._make_bounding_grid(clouds, references), clouds, range(5), references
    )
    assert (0.8 * exact < bounds).all()
    assert (bounds <= exact).all()


def test_emd_ignores_point_order():
    x = torch.rand(2, 3000, 3)
    assert metrics.earth_movers_distance(
        x, x[:, torch.randperm(3000)], points=128, reduction="none"
    ).tolist() == [0, 0]


@pytest.mark.parametrize("shape", [(2, 3, 1024), (3, 1024)])
def test_channels_first_layout_is_rejected(shape):
    with pytest.raises(ValueError, match="layout must be"):
        chamfer_distance(torch.rand(shape), torch.rand(shape))


def test_chamfer_is_exact_for_distant_float64_clusters():
    x, y = torch.rand(2, 400, 3, dtype=torch.float64)
    offsets = 1e6 * (torch.arange(400) % 2).unsqueeze(1)
    expected = chamfer_distance(
        x.view(200, 2, 3).transpose(0, 1), y.view(200, 2, 3).transpose(0, 1)
    )
    torch.testing.assert_close(
        chamfer_distance(x + offsets, y + offsets), expected, rtol=1e-6, atol=0
    )


def test_unseen_f_score_ignores_scanned_surface():
    target = torch.arange(11.0).unsqueeze(1) * torch.tensor([1.0, 0, 0])  # The threshold is 0.2.
    generated = torch.cat([target[3:8], torch.ones(1, 3)])  # 3 of 4 unseen points are correct.
    assert metrics.unseen_f_score(generated, target, scan=target[:5]) == pytest.approx(
        2 / (4 / 3 + 2)
    )
    assert metrics.unseen_f_score(target[:5], target, scan=target[:5]) == 0
    assert metrics.unseen_f_score(target[:0], target, scan=target[:5]) == 0


@pytest.mark.parametrize(("alpha", "exponent"), [(1000, 1), (40, 0.5)])
def test_density_aware_and_one_sided_distances_match_naive(alpha, exponent):
    xs, ys = ([0.2 * torch.rand(size, 3) for size in sizes] for sizes in ((30, 8), (50, 8)))
    expected = []
    for x, y in zip(xs, ys, strict=True):
        terms = []
        for a, b in ((x, y), (y, x)):
            distances, indices = torch.cdist(a, b).min(1)
            counts = (indices[:, None] == indices).sum(1)
            terms.append(
                (
                    1 - len(a) / len(b) * (-alpha * distances**2).exp() / (counts**exponent + 1e-6)
                ).mean()
            )
        distances = torch.cdist(x, y).amin(1)
        expected.append(torch.stack([sum(terms) / 2, distances.square().mean(), distances.max()]))
    pair = (
        torch.cat(xs),
        torch.cat(ys),
        (torch.arange(38) >= 30).long(),
        (torch.arange(58) >= 50).long(),
    )
    actual = [
        density_aware_chamfer_distance(*pair, alpha, exponent, "none"),
        unidirectional_chamfer_distance(*pair, "none"),
        unidirectional_hausdorff_distance(*pair, "none"),
    ]
    torch.testing.assert_close(torch.stack(actual, 1), torch.stack(expected), atol=1e-4, rtol=1e-4)
