"""PyG's own functions, layers and transforms, on our kernels."""

from contextlib import suppress
from unittest import mock

import pytest
import torch
import torch_geometric.typing
from support import compute_naive_knn, compute_naive_radius, make_ragged_batch
from torch_geometric import nn as pyg
from torch_geometric import transforms
from torch_geometric.data import Data
from torch_geometric.nn import fps, knn, knn_graph, radius, radius_graph  # Before the patch.

from lndm_pyg import ops


@pytest.fixture
def clouds():
    with ops.patch_pyg():
        yield make_ragged_batch([40, 25])


def test_names_imported_earlier_use_our_kernels(clouds):
    pos, batch = clouds
    y, batch_y = pos[::3], batch[::3].contiguous()  # PyG ignores the strides of a batch vector.
    assert torch.equal(knn(pos, y, 4, batch, batch_y), compute_naive_knn(pos, y, 4, batch, batch_y))
    expected = compute_naive_radius(pos, y, 0.5, batch, batch_y, 5)
    assert torch.equal(radius(pos, y, 0.5, batch, batch_y, 5), expected)
    assert torch.equal(knn_graph(pos, 4, batch), ops.knn_graph(pos, 4, batch))
    for flow in ("source_to_target", "target_to_source"):
        for loop in (False, True):
            arguments = pos, 0.5, batch, loop, 5, flow
            assert torch.equal(radius_graph(*arguments), ops.radius_graph(*arguments))
    assert torch.equal(fps(pos, batch, 0.3, False), ops.fps(pos, batch, 0.3, False))
    assert torch.equal(pyg.nearest(pos, y, batch, batch_y), ops.nearest(pos, y, batch, batch_y))
    arguments = torch.randn(len(y), 5), y, pos, batch_y, batch
    torch.testing.assert_close(pyg.knn_interpolate(*arguments), ops.knn_interpolate(*arguments))
    assert knn(pos[:0], y, 3).shape == radius(pos[:0], y, 1.0).shape == (2, 0)


def test_layers_train_and_keep_clouds_separate(clouds):
    pos, batch = clouds
    x = torch.randn(len(pos), 8)
    for layer, inputs in (
        (pyg.DynamicEdgeConv(torch.nn.Linear(16, 6), 4), (x,)),
        (pyg.GravNetConv(8, 6, 3, 5, 4), (x,)),
        (pyg.XConv(8, 6, 3, 4, dilation=2).eval(), (x, pos)),
    ):
        out = layer(*inputs, batch)
        torch.testing.assert_close(out[40:], layer(*(value[40:] for value in inputs)))
        out.sum().backward()
        assert any(parameter.grad.any() for parameter in layer.parameters())


def test_model_that_builds_its_own_graph_trains(clouds):
    pos, batch = clouds
    model = pyg.SchNet(8, 8, 1, 4, cutoff=0.5, max_num_neighbors=6)
    out = model(torch.ones_like(batch), pos.requires_grad_(), batch)
    torch.testing.assert_close(out[1:], model(torch.ones(25, dtype=torch.long), pos[40:]))
    assert torch.autograd.grad(out.sum(), pos)[0].any()


def test_flag_that_example_scripts_check_is_set(clouds):
    assert torch_geometric.typing.WITH_TORCH_CLUSTER


def test_transforms(clouds):
    pos, _ = clouds
    assert torch.equal(transforms.KNNGraph(3)(Data(pos=pos)).edge_index, ops.knn_graph(pos, 3))
    edges = transforms.RadiusGraph(0.3)(Data(pos=pos)).edge_index
    assert torch.equal(edges, ops.radius_graph(pos, 0.3))
    voxels = ((pos - pos.amin(0)) / 0.4).long().unique(dim=0)
    assert len(transforms.GridSampling(0.4)(Data(pos=pos)).pos) == len(voxels)


def test_context_manager_restores_pyg():
    flags, pos = dict(vars(torch_geometric.typing)), torch.rand(9, 3)
    with mock.patch("lndm_pyg.ops.patching.knn", wraps=ops.knn) as our_knn:
        with ops.patch_pyg():
            with ops.patch_pyg():
                knn(pos, pos, 2)
            knn(pos, pos, 2)
        with suppress(ImportError):  # Without pyg-lib or torch-cluster.
            knn(pos, pos, 2)
    assert our_knn.call_count == 2
    assert vars(torch_geometric.typing) == flags
