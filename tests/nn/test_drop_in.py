"""What PyG's users expect of any layer, for each of ours."""

import copy
import io
import pickle
import subprocess
import sys
from importlib.resources import files

import pytest
import torch
from support import make_ragged_batch
from torch_geometric.nn import (
    EdgeConv,
    GINConv,
    GraphConv,
    MultiAggregation,
    PointNetConv,
    SAGEConv,
    Sequential,
    to_hetero,
)
from torch_geometric.utils import to_torch_csr_tensor

from lndm_pyg.nn import LNDFL, BiasedAttention, DynamicFusion, LNDFBlock
from lndm_pyg.ops import knn_graph

pytestmark = pytest.mark.filterwarnings("ignore:.*(torch.jit|Sparse)")
LAYERS = {
    "LNDFL(8, 8)": (lambda: LNDFL(8, 8), "x, pos, edges"),
    "DynamicFusion(8)": (lambda: DynamicFusion(8), "x, batch"),
    "LNDFBlock(8, 8, ratio=0.25, k=4)": (lambda: LNDFBlock(8, 8, k=4), "x, pos, batch"),
    "BiasedAttention(8)": (lambda: BiasedAttention(8), "x, batch"),
}


def make_inputs(names, sizes=(12, 1, 7)):
    pos, batch = make_ragged_batch(list(sizes))
    edges = knn_graph(pos, 3, batch) if len(pos) else torch.empty(2, 0, dtype=torch.long)
    values_by_name = {"x": torch.randn(len(pos), 8), "pos": pos, "batch": batch, "edges": edges}
    return [values_by_name[name] for name in names.split(", ")]


def get_features(out):
    return out[0] if isinstance(out, tuple) else out


@pytest.fixture(params=LAYERS)
def case(request):
    make, names = LAYERS[request.param]
    layer = make().eval()
    assert repr(layer) == request.param
    return layer, names


def test_copies_and_containers_agree(case):
    layer, names = case
    args, saved = make_inputs(names), io.BytesIO()
    torch.save(layer.state_dict(), saved)
    reloaded = LAYERS[repr(layer)][0]().eval()
    reloaded.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
    for clone in [
        copy.deepcopy(layer),
        pickle.loads(pickle.dumps(layer)),
        reloaded,
        Sequential(names, [(layer, f"{names} -> out")]),
        torch.compile(layer, backend="aot_eager"),
    ]:
        torch.testing.assert_close(clone(*args), layer(*args))


def test_reset_reinitializes_every_matrix(case):
    layer, _ = case
    before = copy.deepcopy(layer.state_dict())
    layer.reset_parameters()
    matrices = [(key, value) for key, value in layer.state_dict().items() if value.dim() == 2]
    assert matrices and not any(torch.equal(before[key], value) for key, value in matrices)


@pytest.mark.parametrize("sizes", [(1,), (0,)], ids=["one row", "no rows"])
def test_training_on_empty_or_single_row_input(case, sizes):
    layer, names = case
    out = get_features(layer.train()(*make_inputs(names, sizes)))
    assert out.shape == (sizes[0], 8) and out.isfinite().all()


@pytest.mark.parametrize("precision", ["autocast", torch.bfloat16, torch.float64], ids=str)
def test_other_precisions_agree_and_reach_every_weight(case, precision):
    layer, names = case
    args = make_inputs(names)
    args = [arg.bfloat16().float() if arg.is_floating_point() else arg for arg in args]
    expected = get_features(layer(*args))
    if precision != "autocast":
        layer.to(precision)
        args = [arg.to(precision) if arg.is_floating_point() else arg for arg in args]
    with torch.autocast("cpu", enabled=precision == "autocast"):
        out = get_features(layer(*args))
    torch.testing.assert_close(out.float(), expected, atol=0.05, rtol=0.02)
    out.sum().backward()
    assert all(weight.grad.isfinite().all() for weight in layer.parameters())


@pytest.mark.parametrize("name", ["DynamicFusion(8)", "BiasedAttention(8)"])
def test_scripting(name):
    layer, args = LAYERS[name][0]().eval(), make_inputs("x, batch")
    torch.testing.assert_close(torch.jit.script(layer)(*args), layer(*args))


def test_static_shapes_compile_into_one_graph():
    x, pos, index = torch.randn(2, 9, 8), torch.rand(2, 9, 3), torch.arange(9) // 4
    for layer, args in [
        (LNDFBlock(8, 8, k=4), (x, pos)),
        (BiasedAttention(8), (x,)),
        (DynamicFusion(8), (x[0], index, None, 3)),
    ]:
        assert torch._dynamo.explain(layer.eval())(*args).graph_break_count == 0
        compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
        torch.testing.assert_close(compiled(*args), layer(*args))


@pytest.mark.parametrize("make", [LNDFL, LNDFBlock])
def test_lazy_layer_takes_its_size_from_input_or_state_dict(make):
    args = make_inputs("x, pos, edges" if make is LNDFL else "x, pos, batch")
    first, second = make(-1, 4).eval(), make(-1, 4).eval()
    expected = first(*args)
    second.load_state_dict(first.state_dict())
    torch.testing.assert_close(second(*args), expected)
    assert repr(first).startswith(f"{make.__name__}(-1, 4")
    assert get_features(make(-1, 4)(None, *args[1:])).size(1) == 4


def make_linear(before, after):
    return torch.nn.Linear(before, after)


@pytest.mark.parametrize(
    "make",
    [
        lambda aggr: SAGEConv(8, 8, aggr=aggr),
        lambda aggr: GraphConv(8, 8, aggr=aggr),
        lambda aggr: GINConv(make_linear(8, 8), aggr=aggr),
        lambda aggr: EdgeConv(make_linear(16, 8), aggr=aggr),
        lambda aggr: PointNetConv(make_linear(11, 8), aggr=aggr),
    ],
    ids=["SAGEConv", "GraphConv", "GINConv", "EdgeConv", "PointNetConv"],
)
def test_fusion_as_aggregation_of_pygs_convolutions(make):
    x, pos, edges = make_inputs("x, pos, edges")
    outs = []
    for aggr in ("max", DynamicFusion(8, 1.0), "mean", DynamicFusion(8, 0.0)):
        torch.manual_seed(0)
        conv = make(aggr)
        args = (x, pos, edges) if isinstance(conv, PointNetConv) else (x, edges)
        outs.append(conv(*args))
    torch.testing.assert_close(outs[1::2], outs[::2])
    gated = make(DynamicFusion(8))
    gated(*args).sum().backward()
    assert gated.aggr_module.from_max.weight.grad.abs().sum() > 0
    torch.testing.assert_close(torch.jit.script(gated)(*args), gated(*args))


def test_fusion_as_global_pooling():
    x, batch = make_inputs("x, batch")
    pool = DynamicFusion(8)
    expected = torch.stack([pool.mix(rows.amax(0), rows.mean(0)) for rows in x.split([12, 1, 7])])
    torch.testing.assert_close(pool(x, batch), expected)
    torch.testing.assert_close(pool(x, ptr=torch.tensor([0, 12, 13, 20])), expected)
    torch.testing.assert_close(pool(x[:12]), expected[:1])
    torch.testing.assert_close(pool(torch.stack([x, x]), batch)[1], expected)
    torch.testing.assert_close(MultiAggregation([pool, "sum"])(x, batch)[:, :8], expected)
    assert pool(x, batch, dim_size=4)[3].abs().sum() == 0


class Both(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.attention = SAGEConv(8, 8, aggr=DynamicFusion(8)), BiasedAttention(8)

    def forward(self, x, edge_index):
        return self.conv(x, edge_index)


def test_to_hetero_gives_each_relation_its_own_gate():
    x, edges = make_inputs("x, edges")
    edge_types = [("a", "to", "b"), ("b", "to", "a")]
    model = to_hetero(Both(), (["a", "b"], edge_types))
    assert model({"a": x, "b": x}, dict.fromkeys(edge_types, edges))["b"].shape == (20, 8)
    assert not torch.equal(*(conv.aggr_module.from_max.weight for conv in model.conv.values()))


def test_single_x_belongs_to_sources_and_no_loops_are_added():
    x, pos, _ = make_inputs("x, pos, edges")
    layer, edges = LNDFL(8, 8), torch.tensor([[5, 6], [0, 0]])
    out = layer(x, (pos, pos[:3]), edges)
    torch.testing.assert_close(out, layer((x, torch.zeros(3, 8)), (pos, pos[:3]), edges))
    torch.testing.assert_close(out[1], layer.lin_out(layer.lin_fused.bias.relu()))


@pytest.mark.parametrize("hooked", [False, True])
def test_tied_and_zero_maxima_share_their_whole_gradient(hooked):
    layer = LNDFL(1, 1, DynamicFusion(1, 1.0))
    for weight in layer.parameters():
        torch.nn.init.ones_(weight)
    if hooked:
        layer.register_message_forward_hook(lambda *_: None)
    x = torch.tensor([[0.0], [0], [0], [-1]], requires_grad=True)
    pos = torch.zeros(4, 3)
    layer(x, (pos, pos[:2]), torch.tensor([[0, 1, 2, 3], [0, 0, 1, 1]])).sum().backward()
    assert x.grad.flatten().tolist() == [0.5, 0.5, 1, 0]


def test_options_of_message_passing():
    x, pos, edges = make_inputs("x, pos, edges")
    layer = LNDFL(8, 8)
    layer._set_jittable_templates(raise_on_error=True)
    split = LNDFL(8, 8, decomposed_layers=2)
    split.load_state_dict(layer.state_dict())
    torch.testing.assert_close(split(x, pos, edges), layer(x, pos, edges))
    adj_t = to_torch_csr_tensor(edges.flip(0), size=(20, 20))
    torch.testing.assert_close(torch.jit.script(layer)(x, pos, adj_t), layer(x, pos, edges))


def test_first_instances_aggregation_does_not_bind_later_ones():
    code = """
import torch
from lndm_pyg.nn import LNDFL
args = None, torch.rand(3, 3), torch.tensor([[0], [1]])
print([len(LNDFL(0, 4, aggr)(*args)) for aggr in ("sum", None)])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[3, 3]\n"


def test_package_declares_its_types():
    assert files("lndm_pyg").joinpath("py.typed").is_file()
