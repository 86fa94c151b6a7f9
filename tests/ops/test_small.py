"""The single-call kernels for one small cloud, against the naive versions."""

import pytest
import torch
from support import (
    compute_naive_fps,
    compute_naive_knn,
    compute_naive_radius,
    compute_squared_distances,
    make_ragged_batch,
)

from lndm_pyg.metrics import chamfer_distance, f_score
from lndm_pyg.ops import fps, knn, nearest, radius, radius_graph


@pytest.mark.parametrize("sizes", [(1, 1), (5, 33), (47, 16), (250, 3)])
@pytest.mark.parametrize(("dims", "distribution"), [(3, "noise"), (3, "lattice"), (2, "noise")])
@pytest.mark.parametrize("is_contiguous", [True, False])
def test_searches_and_metrics(sizes, dims, distribution, is_contiguous):
    (x, batch_x), (y, batch_y) = (make_ragged_batch([size], dims, distribution) for size in sizes)
    y = y if is_contiguous else y.T.contiguous().T
    assert torch.equal(knn(x, y, 7), compute_naive_knn(x, y, 7, batch_x, batch_y))
    assert torch.equal(nearest(y, x), compute_naive_knn(x, y, 1, batch_x, batch_y)[1])
    assert torch.equal(radius(x, y, 0.7), compute_naive_radius(x, y, 0.7, batch_x, batch_y, 32))
    expected = compute_naive_radius(y, y, 1.1, batch_y, batch_y, 3, False)
    assert torch.equal(radius_graph(y, 1.1, max_num_neighbors=3).flip(0), expected)
    assert fps(y, count=9, random_start=False).tolist() == compute_naive_fps(y, batch_y, 9).tolist()

    forward, reverse = (compute_squared_distances(x, y).amin(dim).sqrt() for dim in (1, 0))
    expected = forward.square().mean() + reverse.square().mean()
    torch.testing.assert_close(chamfer_distance(x, y), expected.float())
    expected = (forward.mean() + reverse.mean()) / 2
    torch.testing.assert_close(chamfer_distance(x, y, squared=False), expected.float())
    precision, recall = ((values < 0.3).float().mean() for values in (forward, reverse))
    expected = (2 * precision * recall / (precision + recall)).nan_to_num()
    torch.testing.assert_close(f_score(x, y, threshold=0.3), expected)


def test_random_start_equals_that_of_batch():
    pos, batch = make_ragged_batch([90])
    samples = []
    for batch_vector in (None, batch):
        torch.manual_seed(3)
        samples.append([fps(pos, batch_vector, 0.1).tolist() for _ in range(3)])
    assert samples[0] == samples[1]


@pytest.mark.parametrize(
    "function", [nearest, chamfer_distance, f_score, lambda x, y: knn(x, y, 2)]
)
@pytest.mark.parametrize("index", [0, 1])
def test_non_finite_point_is_rejected(function, index):
    clouds = torch.rand(2, 20, 3)
    clouds[index, -1, -1] = torch.inf
    with pytest.raises(ValueError, match="NaN or infinity"):
        function(*clouds)


def test_duplicate_queries_in_different_clouds_have_different_neighbors():
    x, batch_x = make_ragged_batch([2000, 2000])
    y, batch_y = x[:1].repeat(4000, 1), batch_x
    assert torch.equal(knn(x, y, 4, batch_x, batch_y), compute_naive_knn(x, y, 4, batch_x, batch_y))
