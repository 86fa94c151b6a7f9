import pytest
import torch
from support import compute_naive_knn, make_ragged_batch

from lndm_pyg.ops import (
    dense_knn_graph,
    find_nearest,
    fps,
    knn,
    knn_graph,
    nearest,
    pool_neighbours,
    resample,
)

POINTS = torch.arange(12.0).view(4, 3)
CALLS = [
    lambda x, batch: fps(x, batch),
    lambda x, batch: knn(x, POINTS, 2, batch, torch.zeros(4, dtype=torch.long)),
    lambda x, batch: nearest(POINTS, x, torch.zeros(4, dtype=torch.long), batch),
]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    ("x", "batch", "message"),
    [
        (POINTS, [0, 1, 0, 1], "must be sorted"),
        (POINTS, [0, 0, 0], "one integer for each"),
        (POINTS, [-1, 0, 0, 0], "must be between"),
        (POINTS[:0], None, "empty"),
        (POINTS / 0, None, "NaN"),
        (POINTS[None], None, "must have shape"),
    ],
)
def test_invalid_input(call, x, batch, message):
    with pytest.raises(ValueError, match=message):
        call(x, batch and torch.tensor(batch))


def test_fps_takes_ceiling_of_each_ratio():
    pos, batch = make_ragged_batch([10, 1, 7])
    assert batch[fps(pos, batch, 0.25)].bincount().tolist() == [3, 1, 2]
    pos, batch = make_ragged_batch([20_000, 500])
    assert batch[fps(pos, batch, count=768)].bincount().tolist() == [768, 500]


def test_knn_graph_has_no_loops_and_follows_flow():
    pos, batch = make_ragged_batch([5, 50])
    expected = compute_naive_knn(pos, pos, 17, batch, batch)
    expected = expected[:, expected[0] != expected[1]]
    assert torch.equal(knn_graph(pos, 16, batch), expected.flip(0))
    assert torch.equal(knn_graph(pos, 16, batch, flow="target_to_source"), expected)
    assert knn_graph(pos, 16, batch, loop=True)[1].bincount().tolist() == [5] * 5 + [16] * 50


def test_duplicates_get_k_neighbors_other_than_themselves():
    source, target = knn_graph(torch.zeros(40, 3), 4)
    assert (source != target).all()
    assert target.bincount().tolist() == [4] * 40


def test_cosine_ranks_by_angle():
    x = torch.tensor([[9.0, 0.1], [0.5, 0.5]])
    assert knn(x, torch.tensor([[1.0, 0]]), 1, cosine=True)[1].tolist() == [0]


@pytest.mark.parametrize("edge", [(4, 0), (0, 4), (-1, 0)])
def test_edge_outside_graph_is_rejected(edge):
    with pytest.raises(ValueError, match="outside"):
        pool_neighbours(POINTS, POINTS, torch.tensor(edge).view(2, 1))


@pytest.mark.parametrize(
    "call",
    [
        lambda: dense_knn_graph(torch.rand(4, 500, 3), torch.rand(2, 100, 3), 4),
        lambda: dense_knn_graph(torch.rand(2, 500, 3), torch.rand(2, 100, 2), 4),
        lambda: dense_knn_graph(torch.rand(2, 0, 3), torch.rand(2, 100, 3), 4),
        lambda: dense_knn_graph(POINTS[None], POINTS[None], 0),
        lambda: resample(POINTS, torch.tensor([0, 10**6]), 2),
        lambda: resample(POINTS, torch.tensor([0, 5, 4]), 2),
        lambda: resample(POINTS[None], torch.tensor([0, 1]), 2),
        lambda: resample(POINTS, torch.tensor([0, 4]), 0),
        lambda: find_nearest(POINTS, POINTS, torch.tensor([0, 4]), torch.tensor([0, 2, 4])),
        lambda: find_nearest(POINTS, POINTS, torch.tensor([0, 4]), torch.tensor([0, 999])),
    ],
)
def test_inconsistent_shapes_never_reach_kernel(call):
    with pytest.raises(ValueError, match=r"must|expected"):
        call()


def test_fps_takes_ratio_per_cloud():
    pos, batch = make_ragged_batch([10, 20])
    assert batch[fps(pos, batch, torch.tensor([0.1, 0.5]))].bincount().tolist() == [1, 10]
    assert batch[fps(pos, batch, torch.tensor(0.3))].bincount().tolist() == [3, 6]


def test_cosine_ranks_zero_vector_last():
    x = torch.tensor([[0.0, 0], [-1, 0], [0, 1]])
    assert knn(x, torch.tensor([[1.0, 0]]), 3, cosine=True)[1].tolist() == [2, 1, 0]


@pytest.mark.parametrize("size", [100, 3000])
@pytest.mark.parametrize("distant_fraction", [0.0, 0.5])
def test_float64_searches_are_exact_for_any_extent(size, distant_fraction):
    x = torch.rand(size, 3, dtype=torch.float64) + torch.tensor([500_000, 5_400_000, 300])
    x[: 1 + int(distant_fraction * size)] -= torch.tensor([500_000, 5_400_000, 300])
    y, batch = x + 0.02 * torch.rand_like(x), torch.zeros(size, dtype=torch.long)
    actual, expected = knn(x, y, 4), compute_naive_knn(x, y, 4, batch, batch)
    assert torch.equal(actual[:, 4:], expected[:, 4:])
    assert torch.equal(nearest(y, x), expected[1, ::4])
