from itertools import product

import pytest
import torch
from support import TINY, sample_furniture
from torch_geometric.data import Data

from lndm_pyg.metrics import chamfer_distance
from lndm_pyg.models import MODELS, build_model
from lndm_pyg.models.baselines import gridding
from lndm_pyg.training import load_recipe
from lndm_pyg.training.loader import collate_samples


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("capsule", 69_502_784),
        ("grnet", 76_707_626),
        ("snowflake", 19_317_612),
        ("adapointr", 32.47e6),
    ],
)
def test_parameter_count_is_published_one(name, expected):
    with torch.device("meta"):
        count = sum(weight.numel() for weight in build_model(name).parameters())
    assert count == pytest.approx(expected, rel=1e-4)


def make_pairs():
    clouds = (
        torch.tensor(sample_furniture(256, 0, name)).float() / 2 for name in ("chair", "table")
    )
    return collate_samples(
        [Data(pos=pos[pos[:, 0] < 0], target=pos, target_diagonal=1.0) for pos in clouds]
    )


@pytest.mark.parametrize("name", MODELS)
def test_model_overfits_one_batch(name):
    sizes = {"pfnet": {"scales": [64, 32, 16]}}.get(name, TINY.get(name, {"input_points": 64}))
    network = build_model(name, **sizes | ({} if name == "surface" else {"output_points": 256}))
    batch, settings = make_pairs(), load_recipe("pcn", model=name, size="standard").loss
    optimizer = torch.optim.Adam(
        network.parameters(), 0.0005 if name == "pfnet" else 0.004, fused=True
    )
    errors = []
    for _ in range(20 if name == "pfnet" else 80):
        prediction = network(batch)
        sum(
            prediction.losses.values(), network.compute_loss(prediction, batch, settings, 0.5)
        ).backward()
        optimizer.step()
        optimizer.zero_grad()
        errors.append(chamfer_distance(prediction.points, batch.target.view(2, -1, 3)).item())
    input_error = chamfer_distance(batch.pos, batch.target, batch.batch, batch.target_batch)
    assert min(errors[-10:]) < min(errors[0], input_error) / 2


def test_noisy_queries_do_not_affect_adapointr_output():
    network, batch = build_model("adapointr", **TINY["adapointr"]), make_pairs()
    outputs = []
    for data in (batch, Data(pos=batch.pos, batch=batch.batch)):
        torch.manual_seed(0)
        outputs.append(network(data))
    assert outputs[0].losses["denoising"] > 0 and not outputs[1].losses
    torch.testing.assert_close(outputs[0].points, outputs[1].points)


def test_gridding_matches_naive_version():
    pos, side = 2.2 * torch.rand(30, 3) - 1.1, 4
    expected = torch.zeros(2, 1, side, side, side)
    batch = torch.arange(30) // 20
    for (index, point), vertex in product(enumerate(pos), product(range(side), repeat=3)):
        distances = (point * side / 2 - (torch.tensor(vertex) - side / 2)).abs()
        expected[(batch[index], 0, *vertex)] += (1 - distances).clamp(min=0).prod()
    torch.testing.assert_close(gridding.grid_points(pos, batch, 2, side), expected)


def test_reverse_gridding_recovers_single_point():
    pos = torch.tensor([[0.13, -0.42, 0.3]])
    grid = gridding.grid_points(pos, torch.tensor([0]), 1, 8)
    cells = gridding.sum_cell_corners(grid).argmax(1, keepdim=True)
    torch.testing.assert_close(gridding.reverse_gridding(grid, cells)[0], pos)


def test_cubic_features_are_corner_values_or_zero_outside():
    grid, pos = torch.rand(2, 3, 4, 4, 4), torch.tensor([[[0.1, -0.9, 0.6]]] * 2)
    expected = torch.nn.functional.pad(grid, (0, 1))[:, :, 2:4, 0:2, 3:5].flatten(2).mT.flatten(1)
    torch.testing.assert_close(gridding.sample_cubic_features(grid, pos)[:, 0], expected)


@pytest.mark.parametrize(
    ("name", "epochs", "rates"),
    [
        ("capsule", 300, {49: 1e-4, 51: 1e-5, 151: 1e-6}),
        ("grnet", 150, {49: 1e-4, 149: 5e-5}),
        ("snowflake", 400, {0: 1e-3, 101: 2.5e-4}),
        ("adapointr", 600, {0: 1e-4, 42: 0.81e-4}),
    ],
)
def test_schedule_is_published_one(name, epochs, rates):
    recipe = load_recipe("pcn", model=name)
    assert recipe.epochs == epochs
    assert {
        epoch: recipe.optimiser.get_learning_rate(epoch / epochs) for epoch in rates
    } == pytest.approx(rates)


def test_pcn_recipe_is_large_on_gpu_alone():
    for accelerator, size in (("cuda", "large"), ("cpu", "standard")):
        recipe = load_recipe("pcn", machine={"accelerator": accelerator})
        assert (recipe.size, recipe.network.get("width")) == (
            size,
            384 if size == "large" else None,
        )
    assert load_recipe("pcn", model="grnet", machine={"accelerator": "cuda"}).size == "standard"
    with pytest.raises(
        ValueError, match="'grnet' has no size 'large'; choose from standard, small"
    ):
        load_recipe("pcn", model="grnet", size="large")
