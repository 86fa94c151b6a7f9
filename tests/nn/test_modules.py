import pytest
import torch
from support import make_ragged_batch
from torch_geometric.nn import SAGEConv

from lndm_pyg.nn import BiasedAttention, DynamicFusion, LNDFBlock


@pytest.mark.parametrize("sizes", [[7, 1, 12], [7, 7], [7, 200, 0, 40, 3, 130]])
def test_attention_follows_equations_6_to_8(sizes):
    layer = BiasedAttention(16).double().eval()
    x, batch = make_ragged_batch(sizes, dims=16)
    expected = []
    for rows in x.double().split(sizes):
        scores = (layer.query(rows) @ layer.key(rows).T).exp()
        over_queries = scores / scores.sum(0, keepdim=True)
        weights_path = over_queries / over_queries.sum(1, keepdim=True)
        expected.append(layer.mlp(rows - weights_path @ layer.value(rows)) + rows)
    torch.testing.assert_close(layer(x.double(), batch), torch.cat(expected))
    torch.testing.assert_close(layer(x.double()[None, :7])[0], expected[0])


def test_one_large_cloud_does_not_pad_others():
    saved, (x, batch) = [], make_ragged_batch([300] + [4] * 50, dims=8)
    with torch.autograd.graph.saved_tensors_hooks(
        lambda tensor: saved.append(tensor.numel()) or tensor, lambda tensor: tensor
    ):
        BiasedAttention(8)(x, batch)
    assert max(saved) == 300 * 300


def test_attention_survives_huge_scores_and_single_row():
    layer, x = BiasedAttention(8), (1000 * torch.randn(20, 8)).requires_grad_()
    layer(x, torch.arange(20) // 15).sum().backward()
    assert x.grad.isfinite().all()
    assert layer(x[:1]).isfinite().all()
    with pytest.raises(ValueError, match="sorted"):
        layer(x, torch.arange(20) % 2)


def test_fusion_mixes_max_and_mean():
    x, index = torch.tensor([[-1.0], [-3.0], [5.0]]), torch.tensor([0, 0, 2])
    assert DynamicFusion(1, 0.25)(x, index).flatten().tolist() == [-1.75, 0, 5]
    assert DynamicFusion(1, 1.0)(x, ptr=torch.tensor([0, 2, 2, 3])).flatten().tolist() == [-1, 0, 5]
    assert -2 < DynamicFusion(1)(x, index)[0] < -1
    assert SAGEConv(1, 4, aggr=DynamicFusion(1))(x, torch.stack([index, index])).shape == (3, 4)
    with pytest.raises(ValueError, match="weight"):
        DynamicFusion(1, "max")


@pytest.mark.parametrize("dynamic_range", [False, True])
def test_block_treats_each_cloud_alone(dynamic_range):
    pos, batch = make_ragged_batch([5, 50, 1])
    x, block = torch.randn(56, 4), LNDFBlock(4, 8, k=16, dynamic_range=dynamic_range).eval()
    out, centers, center_batch = block(x, pos, batch)
    assert center_batch.bincount().tolist() == [2, 13, 1]
    dense = block(x[None, 5:55], pos[None, 5:55])
    torch.testing.assert_close((dense[0][0], dense[1][0]), (out[2:15], centers[2:15]))
    block.train()(x, pos, batch)[0].square().sum().backward()
    assert all(weight.grad is not None for weight in block.parameters())
