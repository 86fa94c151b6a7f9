import copy
import pickle

import pytest
import torch
from torch_geometric import EdgeIndex
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import HeteroConv, Sequential, to_hetero
from torch_geometric.utils import to_torch_csr_tensor

from lndm_pyg.nn import LNDFL, DynamicFusion
from lndm_pyg.ops import knn_graph

pytestmark = pytest.mark.filterwarnings("ignore:.*(torch.jit|Sparse)")


@pytest.fixture
def graph():
    """Unsorted edges, duplicate points, self-loops, and isolated last nodes."""
    x, pos = torch.randn(30, 6), torch.randn(30, 3)
    x[10:15], pos[10:15] = x[:5], pos[:5]
    edges = knn_graph(pos[:27], 6, loop=True)
    return x.requires_grad_(), pos.requires_grad_(), edges[:, torch.randperm(edges.size(1))]


def make_unfused_copy(layer):
    """A copy that runs `message` and `aggregate`, as any layer with a hook does."""
    clone = copy.deepcopy(layer)
    clone.messages = []
    clone.register_message_forward_hook(lambda module, _, out: module.messages.append(out))
    return clone


@pytest.mark.parametrize("weight", ["dynamic", "learned", 0.0, 1.0])
@pytest.mark.parametrize("form", ["plain", "no features", "pair", "no target features"])
def test_fused_equals_message_and_aggregate(graph, weight, form):
    x, pos, edges = graph
    args = {
        "plain": (x, pos),
        "no features": (None, pos),
        "pair": ((x, x[:28]), (pos, pos[:28] + 0.1)),
        "no target features": ((x, None), (pos, pos[:28] + 0.1)),
    }[form]
    fused = LNDFL(6, 20, DynamicFusion(20, weight))
    unfused = make_unfused_copy(fused)
    outs = [layer(*args, edges) for layer in (fused, unfused)]
    assert unfused.messages[0].shape == (edges.size(1), 20)
    torch.testing.assert_close(*outs)
    upstream = torch.randn_like(outs[0])
    grads = [
        torch.autograd.grad(
            out, [x, pos, *layer.parameters()], upstream, True, materialize_grads=True
        )
        for out, layer in zip(outs, (fused, unfused), strict=True)
    ]
    torch.testing.assert_close(*grads, atol=1e-4, rtol=1e-4)


def test_it_follows_equations_2_and_3(graph):
    x, pos, (source, target) = graph
    layer = LNDFL(6, 8)
    neighbors = source[target == 7]
    messages = layer.lin_source(x[neighbors] - x[7]) + layer.lin_pos(pos[neighbors] - pos[7])
    max_values, mean = messages.amax(0), messages.mean(0)
    w = torch.sigmoid(layer.aggr_module.from_max(max_values) + layer.aggr_module.from_mean(mean))
    hidden = layer.lin_fused(w * max_values + (1 - w) * mean) + layer.lin_root(x[7])
    torch.testing.assert_close(layer(*graph)[7], layer.lin_out(hidden.relu()))


def test_fused_path_keeps_no_features_per_edge(graph):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: saved.append(t.numel()) or t, lambda t: t
    ):
        LNDFL(6, 16)(*graph)
    assert max(saved) == 30 * 16


def test_moving_cloud_changes_nothing_even_in_bfloat16(graph):
    x, pos, edges = graph
    layer = LNDFL(6, 8)
    torch.testing.assert_close(layer(x, pos + 50, edges), layer(*graph), atol=1e-4, rtol=0)
    with torch.autocast("cpu"):
        torch.testing.assert_close(layer(x, pos + 500, edges), layer(*graph), atol=0.02, rtol=0)


def test_every_form_of_graph_agrees(graph):
    x, pos, edges = graph
    layer = LNDFL(6, 8)
    expected = layer(*graph)
    flipped = LNDFL(6, 8, flow="target_to_source")
    flipped.load_state_dict(layer.state_dict())
    adj_t = to_torch_csr_tensor(edges.flip(0), size=(30, 30))
    scripted = torch.jit.script(layer)
    for out in [
        layer(x, pos, adj_t),
        make_unfused_copy(layer)(x, pos, adj_t),
        layer(x, pos, EdgeIndex(edges, sparse_size=(30, 30)).sort_by("col")[0]),
        layer(x, pos, edges.int()),
        layer(x, pos, edges, torch.ones(edges.size(1))),
        flipped(x, pos, edges.flip(0)),
        make_unfused_copy(flipped)(x, pos, edges.flip(0)),
        pickle.loads(pickle.dumps(layer))(*graph),
        Sequential("x, pos, e", [(layer, "x, pos, e -> x")])(*graph),
        HeteroConv({("a", "to", "a"): layer})({"a": x}, {"a": pos}, {("a", "to", "a"): edges})["a"],
        scripted(*graph),
        scripted((x, x), (pos, pos), edges),
        torch.compile(layer, fullgraph=True, backend="aot_eager")(*graph),
    ]:
        torch.testing.assert_close(out, expected)
    torch.testing.assert_close(scripted(None, pos, edges), layer(None, pos, edges))
    assert torch._dynamo.explain(layer)(*graph).graph_break_count == 0
    with pytest.raises(ValueError, match="pairs"):
        flipped((x, x), (pos, pos), edges)


def test_no_edges_and_no_nodes(graph):
    x, pos, edges = graph
    layer = LNDFL(6, 8)
    torch.testing.assert_close(layer(x, pos, edges[:, :0])[28], layer(*graph)[28])
    assert layer(x[:0], pos[:0], edges[:, :0]).shape == (0, 8)


def test_lazy_sizes_reset_and_repr(graph):
    x, pos, edges = graph
    layer = LNDFL((-1, -1), 8)
    assert layer((x, x[:, :2]), (pos, pos), edges).shape == (30, 8)
    before = copy.deepcopy(layer.state_dict())
    layer.reset_parameters()
    assert not any(torch.equal(before[key], value) for key, value in layer.state_dict().items())
    assert repr(LNDFL(6, 8)) == "LNDFL(6, 8)"
    assert LNDFL(6, 8, aggr="sum")(*graph).shape == (30, 8)


class Wrapped(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = LNDFL((-1, -1), 16)

    def forward(self, x, edge_index, pos):
        return self.conv(x, pos, edge_index)


def test_to_hetero(graph):
    x, pos, edges = graph
    edge_types = [("a", "to", "b"), ("b", "to", "a")]
    model = to_hetero(Wrapped(), (["a", "b"], edge_types))
    out = model({"a": x, "b": x[:, :2]}, dict.fromkeys(edge_types, edges), {"a": pos, "b": pos})
    assert out["a"].shape == out["b"].shape == (30, 16)


def test_explainer_reaches_edges(graph):
    x, pos, edges = (part.detach() for part in graph)
    config = {"mode": "regression", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(
        Wrapped(), GNNExplainer(epochs=2), "model", config, edge_mask_type="object"
    )
    mask = explainer(x, edges, pos=pos, index=7).edge_mask
    assert mask[edges[1] == 7].sum() > 0 == mask[edges[1] != 7].sum()


def test_invalid_shapes_are_named(graph):
    x, pos, edges = graph
    for args, message in [
        ((x, pos[:, :2], edges), "pos must have shape"),
        ((x[:5], pos, edges), "x must have shape"),
        ((x, pos, edges.T), "edge_index must"),
    ]:
        with pytest.raises(ValueError, match=message):
            LNDFL(6, 8)(*args)


def test_survey_coordinates_give_same_features(graph):
    x, pos, edges = graph
    layer, offset = LNDFL(6, 8), torch.tensor([500_000, 5_400_000, 300], dtype=torch.float64)
    for variant in (layer, make_unfused_copy(layer)):
        torch.testing.assert_close(variant(x, pos + offset, edges), layer(*graph))


def test_argument_types_are_checked(graph):
    x, pos, edges = graph
    layer = LNDFL(6, 8)
    torch.testing.assert_close(layer([x, x], [pos, pos], edges), layer(*graph))
    with pytest.raises(TypeError, match="x must be a tensor or a pair of tensors, not ndarray"):
        layer(x.detach().numpy(), pos, edges)
    with pytest.raises(TypeError, match="pos must be a tensor"):
        layer(x, None, edges)
    with pytest.raises(ValueError, match="x has 6 channels, but in_channels is 9"):
        LNDFL(6 + 3, 8)(*graph)


class ZeroUpdate(LNDFL):
    def update(self, inputs):
        return 0 * inputs


class ZeroAggregate(LNDFL):
    def aggregate(self, inputs, index, dim_size):
        return inputs.new_zeros(dim_size, inputs.size(1))


@pytest.mark.parametrize("layer_class", [ZeroUpdate, ZeroAggregate])
def test_subclass_overrides_are_called(graph, layer_class):
    x, pos, edges = graph
    layer = layer_class(6, 8)
    torch.testing.assert_close(layer(*graph), layer(x, pos, edges[:, :0]))


def test_scripted_layer_is_saved_and_loaded(graph, tmp_path):
    x, pos, edges = graph
    layer = LNDFL(6, 8)
    torch.jit.script(layer).save(tmp_path / "layer.pt")
    loaded = torch.jit.load(tmp_path / "layer.pt")
    torch.testing.assert_close(loaded(*graph), layer(*graph))
    torch.testing.assert_close(loaded((x, x), (pos, pos), edges), layer(*graph))
