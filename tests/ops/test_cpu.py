"""What is particular to the Numba backend: deep trees, threads and forks."""

import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from support import compute_naive_fps, compute_naive_knn, compute_naive_radius, make_ragged_batch

from lndm_pyg.jit import kernel
from lndm_pyg.ops import fps, knn, knn_graph, nearest, pool_neighbours, radius
from lndm_pyg.ops.cpu.hilbert import compute_hilbert_ranks


def test_curve_visits_every_cell_by_single_steps():
    ranks = compute_hilbert_ranks()
    path = np.stack(np.unravel_index(np.argsort(ranks, axis=None), ranks.shape), axis=1)
    assert (np.abs(np.diff(path, axis=0)).sum(1) == 1).all()


@pytest.mark.parametrize("distribution", ["noise", "lattice", "outlier"])
def test_sizes_around_each_tree_depth(distribution):
    x, batch = make_ragged_batch(
        [15, 16, 17, 256, 257, 4096, 4097, 9000], distribution=distribution
    )
    y, batch_y = make_ragged_batch([20] * 8, distribution=distribution)
    assert torch.equal(
        fps(x, batch, count=100, random_start=False), compute_naive_fps(x, batch, 100)
    )
    assert torch.equal(knn(x, y, 33, batch, batch_y), compute_naive_knn(x, y, 33, batch, batch_y))
    assert torch.equal(
        nearest(y + 3, x, batch_y, batch), compute_naive_knn(x, y + 3, 1, batch, batch_y)[1]
    )


def test_exact_counts_from_two_large_clouds():
    pos, batch = make_ragged_batch([20_000, 20_000])
    assert batch[fps(pos, batch, count=768).unique()].bincount().tolist() == [768, 768]


@pytest.mark.parametrize(("sizes", "dims"), [([1, 17, 46], 3), ([700, 3, 450], 64), ([16_385], 8)])
def test_both_sides_of_choice_between_brute_force_and_bvh(sizes, dims):
    (x, batch) = make_ragged_batch(sizes, dims, "lattice")
    (y, batch_y) = make_ragged_batch([7] * len(sizes), dims)
    assert torch.equal(knn(x, y, 20, batch, batch_y), compute_naive_knn(x, y, 20, batch, batch_y))
    assert torch.equal(nearest(x, y, batch, batch_y), compute_naive_knn(y, x, 1, batch_y, batch)[1])


def compute_results():
    torch.manual_seed(0)
    pos, batch = make_ragged_batch([5000, 3000, 7000])
    h = torch.randn(len(pos), 32, requires_grad=True)
    edges = knn_graph(pos, 16, batch)
    pooled = pool_neighbours(h, h, edges)
    grad = torch.autograd.grad(pooled, h, (h, h))
    return (
        fps(pos, batch),
        edges,
        nearest(pos, pos + 0.1, batch, batch),
        pooled[0].detach(),
        grad[0],
    )


def test_threads_and_forked_workers_give_same_results():
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        expected = compute_results()
        torch.set_num_threads(3)
        torch.testing.assert_close(compute_results(), expected, rtol=0, atol=0)
        (forked,) = torch.utils.data.DataLoader(
            [0], num_workers=1, collate_fn=sample_in_worker, timeout=60
        )
        assert torch.equal(forked, sample_in_worker(None))
    finally:
        torch.set_num_threads(before)


def sample_in_worker(_):
    torch.manual_seed(0)
    with mock.patch("torch.get_num_threads", lambda: 2):  # torch's own threads hang after a fork.
        return fps(*make_ragged_batch([5000, 3000, 7000]))


def test_operator_runs_after_main_thread_exits():
    code = """
import threading, torch
from lndm_pyg.ops import knn_graph
def search():
    threading.main_thread().join()
    torch.set_num_threads(2)
    print(knn_graph(torch.rand(20_000, 3), 4).size(1))
knn_graph(torch.rand(100, 3), 4)
threading.Thread(target=search).start()
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "80000\n"


def test_kernel_compiles_without_cache_location():
    namespace = {}
    exec("def add_one(value): return value + 1", namespace)  # Numba cannot cache it.
    assert kernel(namespace["add_one"])(1) == 2


@pytest.mark.parametrize("distribution", ["noise", "lattice", "outlier", "flat"])
@pytest.mark.parametrize("seed", range(4))
def test_searches_with_many_queries_match_naive(distribution, seed):
    """The estimated ball varies between dense and empty regions."""
    rng = np.random.default_rng(seed)
    x, batch_x = make_ragged_batch([2500, 3, 0, 700], distribution=distribution)
    y, batch_y = make_ragged_batch([900, 20, 5, 300], distribution=distribution)
    x[:1000] *= 0.05
    y[::7] += rng.uniform(0, 2)
    k, r = int(rng.choice([1, 3, 16, 17, 70])), float(rng.choice([0.02, 0.1, 1.0]))
    with mock.patch("lndm_pyg.ops.cpu.arrays._is_brute_force_faster", return_value=seed == 0):
        assert torch.equal(
            knn(x, y, k, batch_x, batch_y), compute_naive_knn(x, y, k, batch_x, batch_y)
        )
        for max_count in (k, 10**9):
            expected = compute_naive_radius(x, y, r, batch_x, batch_y, max_count)
            assert torch.equal(radius(x, y, r, batch_x, batch_y, max_count), expected)


def test_radius_is_exact_for_float64_clusters_far_apart():
    x, batch = torch.rand(400, 3, dtype=torch.float64), torch.zeros(400, dtype=torch.long)
    x[::2] += 1e6
    assert torch.equal(
        radius(x, x, 0.2, None, None, 4), compute_naive_radius(x, x, 0.2, batch, batch, 4)
    )


@pytest.mark.parametrize("is_brute_force", [False, True])
def test_overflowing_distances_still_give_valid_neighbors(is_brute_force):
    x = 1e30 * torch.randn(300, 3)
    with mock.patch("lndm_pyg.ops.cpu.arrays._is_brute_force_faster", return_value=is_brute_force):
        assert knn(x, x, 4)[1].view(300, 4)[9].tolist() == [9, 0, 1, 2]
        assert torch.equal(radius(x, x, float("inf")), torch.arange(300).expand(2, -1))
