"""The fused LNDFL against its per-edge path, under every kind of differentiation."""

import copy

import pytest
import torch

from lndm_pyg.nn import LNDFL
from lndm_pyg.ops import knn_graph


def compute_gradient_penalty_gradients(function, x, parameters):
    x = x.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(function(x), x, create_graph=True)
    gradient.square().sum().backward(inputs=parameters)
    return [parameter.grad for parameter in parameters]


def compute_forward_mode(function, x, parameters):
    with torch.autograd.forward_ad.dual_level():
        output = function(torch.autograd.forward_ad.make_dual(x, x.cos()))
        return torch.autograd.forward_ad.unpack_dual(output).tangent


DERIVATIVES = {
    "func.grad": lambda function, x, _: torch.func.grad(function)(x),
    "func.jvp": lambda function, x, _: torch.func.jvp(function, (x,), (x.cos(),))[1],
    "func.hessian": lambda function, x, _: torch.func.hessian(function)(x),
    "hvp": lambda function, x, _: torch.autograd.functional.hvp(function, x, x.cos())[1],
    "forward mode": compute_forward_mode,
    "gradient penalty": compute_gradient_penalty_gradients,
}


@pytest.mark.parametrize("name", DERIVATIVES)
def test_fused_derivatives_equal_per_edge_derivatives(name):
    x, pos = torch.randn(12, 4, dtype=torch.float64), torch.randn(12, 3, dtype=torch.float64)
    edge_index, fused = knn_graph(pos[:11], 4), LNDFL(4, 5).double()
    unfused = copy.deepcopy(fused)
    unfused.register_message_forward_hook(lambda *_: None)
    actual, expected = (
        DERIVATIVES[name](
            lambda x, layer=layer: layer(x, pos, edge_index).square().sum(),
            x,
            list(layer.parameters()),
        )
        for layer in (fused, unfused)
    )
    torch.testing.assert_close(actual, expected)
    assert all(part.abs().sum() > 0 for part in (actual if isinstance(actual, list) else [actual]))
