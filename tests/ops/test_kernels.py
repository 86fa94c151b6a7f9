"""Every backend against the naive versions. Ties go to the lower row, so results are equal."""

import os

import pytest
import torch
from support import compute_naive_fps, compute_naive_knn, compute_naive_radius, make_ragged_batch

from lndm_pyg.ops import (
    fps,
    kernels,
    knn,
    knn_graph,
    knn_interpolate,
    make_uniform_ptr,
    nearest,
    pool_neighbours,
    radius,
    radius_graph,
    resample,
)

CLOUDS = [
    (3, "noise"),
    (3, "lattice"),
    (3, "outlier"),
    (3, "flat"),
    (1, "noise"),
    (2, "noise"),
    (7, "noise"),
    (9, "lattice"),
]


@pytest.mark.parametrize(("dims", "distribution"), CLOUDS)
def test_fps(device, dims, distribution):
    if (device, distribution, os.environ["LNDM_BACKEND"]) == ("cuda", "lattice", "cluster"):
        pytest.skip("torch-cluster's CUDA kernel has its own order for exact ties")
    pos, batch = make_ragged_batch([300, 1, 17, 90], dims, distribution)
    actual = fps(
        pos.to(device),
        batch.to(device),
        count=70 if distribution == "lattice" else 20,
        random_start=False,
    )
    assert (
        actual.tolist()
        == compute_naive_fps(pos, batch, 70 if distribution == "lattice" else 20).tolist()
    )


@pytest.mark.parametrize(("dims", "distribution"), CLOUDS)
@pytest.mark.parametrize("k", [1, 19])
def test_knn(device, dims, distribution, k):
    (x, batch_x) = make_ragged_batch([300, 5, 0, 33], dims, distribution)
    (y, batch_y) = make_ragged_batch([20, 9, 3, 0, 2], dims, distribution)
    actual = knn(x.to(device), y.to(device), k, batch_x.to(device), batch_y.to(device))
    assert torch.equal(actual.cpu(), compute_naive_knn(x, y, k, batch_x, batch_y))


@pytest.mark.parametrize(("dims", "distribution"), CLOUDS)
def test_nearest(device, dims, distribution):
    (x, batch_x) = make_ragged_batch([150, 5, 33], dims, distribution)
    (y, batch_y) = make_ragged_batch([300, 9, 1], dims, distribution)
    actual = nearest(x.to(device), y.to(device), batch_x.to(device), batch_y.to(device))
    assert torch.equal(actual.cpu(), compute_naive_knn(y, x, 1, batch_y, batch_x)[1])


def test_more_than_hundred_neighbors(device):
    x, batch = make_ragged_batch([2048])
    actual = knn(x.to(device), x[:4].to(device), 128)
    assert torch.equal(actual.cpu(), compute_naive_knn(x, x[:4], 128, batch, batch[:4]))


def test_distance_alone_never_drops_neighbor(device):
    x = torch.tensor([[200_000.0, 0, 0], [0, 0, 0], [900_000, 0, 0]], device=device)
    assert knn(x[:2], torch.tensor([[1.0, 0, 0]], device=device), 2)[1].tolist() == [1, 0]
    assert fps(x, count=2, random_start=False).tolist() == [0, 2]


def test_exact_counts(device):
    pos = torch.rand(732, 3, device=device)
    assert len(fps(pos, count=100)) == len(fps(pos, ratio=100 / 732)) == 100


def test_small_cloud_repeats_its_samples(device):
    pos = torch.rand(25, 3, device=device)
    rows = resample(pos, torch.tensor([0, 3, 25]), 7).tolist()
    assert sorted(rows[0][:3]) == [0, 1, 2]
    assert rows[0] == (rows[0][:3] * 3)[:7]
    assert len(set(rows[1])) == 7


def test_random_start_follows_seed(device):
    pos, batch = (part.to(device) for part in make_ragged_batch([50, 60]))
    samples = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        samples.append(fps(pos, batch, count=5).tolist())
    assert samples[0] == samples[1] != samples[2]
    first = samples[0][0]
    assert samples[0][1] == int((pos[:50] - pos[first]).norm(dim=1).argmax())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_points_search_as_float32(device, dtype):
    x = torch.rand(60, 3, device=device).to(dtype)
    assert torch.equal(knn(x, x[:9], 4), knn(x.float(), x[:9].float(), 4))
    assert torch.equal(
        fps(x, count=9, random_start=False), fps(x.float(), count=9, random_start=False)
    )


def test_survey_coordinates_keep_their_detail(device):
    x = (torch.rand(80, 3, device=device) * 1024).round() / 1024
    far = x.double() + torch.tensor([500_000, 5_400_000, 30], device=device)
    assert torch.equal(knn(far, far[:9], 4), knn(x, x[:9], 4))


@pytest.mark.parametrize("channels", [5, 48])
@pytest.mark.parametrize("ties", [False, True])
def test_pooling_values_and_gradients(device, channels, ties):
    h = [torch.randn(size, channels, dtype=torch.float64, device=device) for size in (30, 12)]
    h = [(part.round() if ties else part).requires_grad_() for part in h]
    source = torch.randint(30, (90,), device=device)
    target = torch.randint(10, (90,), device=device)
    messages = [h[0][source[target == i]] - h[1][i] for i in range(12)]
    messages = [rows if len(rows) else h[0].new_zeros(1, channels) for rows in messages]
    expected = (
        torch.stack([m.amax(0) for m in messages]),
        torch.stack([m.mean(0) for m in messages]),
    )
    actual = pool_neighbours(*h, torch.stack([source, target]))
    torch.testing.assert_close(actual, expected)
    upstream = [torch.randn_like(part) for part in actual]
    torch.testing.assert_close(
        *(torch.autograd.grad(out, h, upstream) for out in (actual, expected))
    )


def test_operators_are_registered_correctly():
    pos, ptr = torch.rand(40, 3), make_uniform_ptr(2, 20)
    source, target = torch.randint(40, (2, 90))
    h = [torch.randn(40, 5, requires_grad=True) for _ in range(2)]
    for operator, args in [
        (kernels.fps, (pos, ptr, ptr[:-1], make_uniform_ptr(2, 4), 8)),
        (kernels.knn, (pos, pos, ptr, ptr, 3)),
        (kernels.nearest, (pos, pos, ptr, ptr, True)),
        (kernels.group_edges, (source, target, 40, 40)),
        (kernels.pool, (*h, *kernels.group_edges(source, target, 40, 40))),
    ]:
        assert set(torch.library.opcheck(operator, args).values()) == {"SUCCESS"}


@pytest.mark.parametrize("position", [0, 1, 2])
def test_pooling_propagates_nan(device, position):
    h = torch.ones(3, 2, device=device)
    h[position, 0] = torch.nan
    edge_index = torch.tensor([[0, 1, 2], [0, 0, 0]], device=device)
    for pooled in pool_neighbours(h, h.new_zeros(1, 2), edge_index):
        assert pooled.isnan().tolist() == [[True, False]]


def test_neighbor_limit_reports_callers_k(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.setenv("LNDM_BACKEND", "triton")
    with pytest.raises(ValueError, match="at most 4095 on a GPU, not 4096"):
        knn_graph(torch.rand(5000, 3, device="cuda" if torch.cuda.is_available() else "cpu"), 4096)


@pytest.mark.parametrize(("dims", "distribution"), CLOUDS)
@pytest.mark.parametrize(("r", "max_count"), [(0.3, 5), (1.0, 40), (50, 200)])
def test_radius(device, dims, distribution, r, max_count):
    x, batch_x = make_ragged_batch([300, 5, 0, 33], dims, distribution)
    y, batch_y = make_ragged_batch([10, 4, 3, 0, 2], dims, distribution)
    actual = radius(
        x.to(device), y.to(device), r, batch_x.to(device), batch_y.to(device), max_count
    )
    assert torch.equal(actual.cpu(), compute_naive_radius(x, y, r, batch_x, batch_y, max_count))


@pytest.mark.parametrize("loop", [False, True])
@pytest.mark.parametrize("distribution", ["noise", "lattice"])
def test_radius_graph(device, loop, distribution):
    x, batch = make_ragged_batch([40, 1, 9], 3, distribution)
    actual = radius_graph(x.to(device), 1.1, batch.to(device), loop, 6).cpu()
    assert torch.equal(actual.flip(0), compute_naive_radius(x, x, 1.1, batch, batch, 6, loop))


def test_knn_interpolate(device):
    (pos_x, batch_x), (pos_y, batch_y) = make_ragged_batch([50, 2]), make_ragged_batch([9, 5])
    pos_y[0], x = pos_x[3], torch.randn(52, 4, requires_grad=True)
    weights = torch.zeros(14, 52)
    targets, sources = compute_naive_knn(pos_x, pos_y, 3, batch_x, batch_y)
    weights[targets, sources] = 1 / (pos_x[sources] - pos_y[targets]).square().sum(1).clamp(
        min=1e-16
    )
    expected = weights / weights.sum(1, keepdim=True) @ x
    actual = knn_interpolate(*(value.to(device) for value in (x, pos_x, pos_y, batch_x, batch_y)))
    torch.testing.assert_close(actual.cpu(), expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), x) for y in (actual, expected))
    )


@pytest.mark.parametrize("distribution", ["noise", "lattice"])
@pytest.mark.parametrize("sizes", [[40, 9], [40, 1, 6]])
def test_knn_graph_excludes_each_point_but_not_its_duplicates(device, distribution, sizes):
    x, batch = make_ragged_batch(sizes, 3, distribution)
    edges = compute_naive_knn(x, x, 40, batch, batch)
    edges = edges[:, edges[0] != edges[1]]
    expected = torch.cat([edges[:, edges[0] == index][:, :6] for index in range(len(x))], 1)
    assert torch.equal(knn_graph(x.to(device), 6, batch.to(device)).cpu().flip(0), expected)


@pytest.mark.parametrize("is_query", [False, True])
@pytest.mark.parametrize(
    ("value", "cloud_index", "message"),
    [(torch.nan, 1, "NaN"), (-torch.inf, 1, "infinity"), (0, 0, "sorted"), (0, 2, "between")],
)
def test_invalid_last_point_is_rejected(device, is_query, value, cloud_index, message):
    valid, (pos, batch) = make_ragged_batch([9, 9]), make_ragged_batch([200, 100])
    pos[-1, 2], batch[-1] = value, cloud_index
    (x, batch_x), (y, batch_y) = (valid, (pos, batch)) if is_query else ((pos, batch), valid)
    for search in (knn, radius):
        with pytest.raises(ValueError, match=message):
            search(
                x.to(device), y.to(device), 2, batch_x.to(device), batch_y.to(device), batch_size=2
            )


def test_nearest_rejects_empty_cloud(device):
    (x, batch_x), (y, batch_y) = make_ragged_batch([3, 3, 3]), make_ragged_batch([3, 0, 3])
    with pytest.raises(ValueError, match="cloud 1 of the batch is empty"):
        nearest(*(value.to(device) for value in (x, y, batch_x, batch_y)))
