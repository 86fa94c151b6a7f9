import copy

import numpy as np
import pytest
import torch
from support import TINY, make_half_scan
from torch_geometric.data import Batch, Data

from lndm_pyg import Completer
from lndm_pyg.models import Predictor, build_model, load_weights
from lndm_pyg.transforms import Normalizer

SCANS = [torch.tensor(make_half_scan(size, seed=size)).float() for size in (60, 90)]


class LabeledData(Data):
    pass


@pytest.fixture(scope="module")
def completer(weights_path):
    return Completer(weights_path, "cpu")


def test_batch_vector_separates_clouds(completer):
    data = Data(pos=torch.cat(SCANS), batch=torch.tensor([0] * 60 + [1] * 90), x=torch.arange(150))
    data.edge_index = torch.tensor([[0, 60], [1, 149]])
    result = completer(data, num_points=10)
    torch.testing.assert_close(result.pos, torch.cat(completer(SCANS, num_points=10)))
    assert result.batch.tolist() == [0] * 70 + [1] * 100
    assert result.x[result.edge_index].tolist() == data.edge_index.tolist()
    with pytest.raises(ValueError, match=r"Data\(pos=pos, batch=batch\)"):
        completer(data.pos, data.batch)


def test_batch_keeps_class_and_all_attributes(completer):
    batch = Batch.from_data_list(
        [LabeledData(pos=pos, target=pos[:7]) for pos in SCANS], follow_batch=["target"]
    )
    batch.weight, batch.source = torch.ones(150), "lab"
    result = completer(batch, num_points=10)
    assert isinstance(result, LabeledData) and result.source == "lab"
    assert torch.equal(result.target_batch, batch.target_batch)
    assert torch.equal(result.weight, (~result.generated).float())


def test_numpy_and_list_attributes_follow_points(completer):
    data = Data(
        pos=SCANS[0], label=np.arange(60), names=list("ab" * 30), normal=torch.eye(3).repeat(20, 1)
    )
    result = completer(data, num_points=10)
    assert (len(result.label), len(result.names), len(data.label)) == (70, 70, 60)
    torch.testing.assert_close(result.normal.norm(dim=1), torch.ones(70))


def test_data_carries_its_up(completer):
    torch.testing.assert_close(
        completer(Data(pos=SCANS[0], up="-x")).pos, completer(SCANS[0], [-2, 0, 0])
    )
    assert not torch.allclose(completer(SCANS[0], "-x"), completer(SCANS[0]))


@pytest.mark.parametrize("frame", ["scan", "estimated"])
def test_gradients_match_finite_differences(frame):
    class SmoothNetwork(torch.nn.Module):
        def forward(self, data):
            return (data.pos.sin().mean(0) + torch.eye(3)).unsqueeze(0)

    completer = Completer(Predictor(SmoothNetwork(), Normalizer(frame=frame)), "cpu")
    # Noise breaks the ties among coplanar points, where the frame is not differentiable.
    pos = (torch.tensor(make_half_scan(2000)) + 1e-3 * torch.randn(2000, 3)).requires_grad_()
    direction = (pos.detach() @ torch.randn(3, 3).double()).sin()
    weights = torch.randn(3, 3).double()

    def compute_loss(points):
        return (completer(points)[2000:] * weights).sum()

    actual = (torch.autograd.grad(compute_loss(pos), pos)[0] * direction).sum()
    expected = (
        compute_loss(pos.detach() + 1e-5 * direction)
        - compute_loss(pos.detach() - 1e-5 * direction)
    ) / 2e-5
    assert float(actual) == pytest.approx(float(expected), rel=0.03, abs=0.01)


def test_callers_network_is_unchanged():
    network = build_model("lndm", **TINY["lndm"])
    network.extractor.eval()
    modes = [module.training for module in network.modules()]
    predictor = Predictor(network, Normalizer())
    Completer(predictor, "cpu")(SCANS[0])
    assert predictor.to(torch.device("meta")).device.type == "meta"
    assert predictor.device.type == "cpu"
    assert [module.training for module in network.modules()] == modes


def test_compiled_network_gives_same_points(completer, weights_path):
    loaded = load_weights(weights_path)
    compiled = Completer(
        Predictor(torch.compile(loaded.network, backend="eager"), loaded.normalizer), "cpu"
    )
    torch.testing.assert_close(compiled(SCANS[0]), completer(SCANS[0]))


def test_repr_identifies_weights(completer, weights_path):
    other = copy.deepcopy(completer)
    next(other.predictor.network.parameters()).data += 1
    assert str(weights_path) in repr(completer)
    assert repr(Completer(weights_path)) == repr(completer) != repr(other)


@pytest.mark.parametrize("up", ["y", torch.tensor([0, 1.0, 0]), torch.tensor([[0, 1.0, 0]] * 2)])
def test_data_with_batch_vector_keeps_its_hints(weights_path, up):
    model, pos = Completer(weights_path), torch.rand(80, 3)
    batch = torch.arange(80) // 40
    expected = model(Data(pos=pos, batch=batch), up="y").pos
    assert torch.equal(model(Data(pos=pos, batch=batch, up=up)).pos, expected)
    assert not torch.equal(model(Data(pos=pos, batch=batch)).pos, expected)
