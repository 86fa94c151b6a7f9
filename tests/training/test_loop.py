import csv
import os
import signal
from itertools import islice
from unittest import mock

import numpy as np
import pytest
import support
import torch
from support import TINY, make_tiny_recipe, sample_furniture
from torch_geometric.data import Data
from torch_geometric.nn import global_max_pool

from lndm_pyg.config import DistributedContext, parse_overrides
from lndm_pyg.datasets import PCN
from lndm_pyg.losses import compute_generator_loss, make_discriminator_input
from lndm_pyg.metrics import chamfer_distance
from lndm_pyg.models import build_model, load_weights
from lndm_pyg.ops import knn_graph
from lndm_pyg.training import (
    TrainingStoppedError,
    load_recipe,
    load_resumed_recipe,
    run_experiment,
    train,
)
from lndm_pyg.training.loader import ResumableBatchSampler, collate_samples
from lndm_pyg.training.step import TrainingStep


class CustomNetwork(torch.nn.Module):
    """A user's module. `hook` sees each training step's number and output."""

    def __init__(self, hook=lambda step, out: out):
        super().__init__()
        self.encode, self.decode = torch.nn.Linear(3, 16), torch.nn.Linear(16, 96)
        self.hook, self.steps = hook, 0

    def forward(self, data):
        out = self.decode(global_max_pool(self.encode(data.pos).relu(), data.batch)).view(-1, 32, 3)
        self.steps += self.training
        return self.hook(self.steps, out) if self.training else out


@pytest.fixture(scope="module")
def pcn(tmp_path_factory):
    return support.write_pcn(
        tmp_path_factory.mktemp("pcn"), sizes={"train": 9, "val": 2, "test": 9}
    )


def make_small_batch():
    shapes = [
        torch.tensor(sample_furniture(128, n, category)).float()
        for n, category in enumerate(["chair", "table"] * 2)
    ]
    return collate_samples([Data(pos=shape[shape[:, 0] < 0], target=shape) for shape in shapes])


def make_training_step(root, model, **overrides):
    recipe = make_tiny_recipe(root, model, **overrides)
    torch.manual_seed(0)
    return TrainingStep(
        build_model(model, **TINY[model]), recipe, DistributedContext(recipe.machine)
    )


@pytest.mark.parametrize(
    ("model", "precision"), [("paper", "32"), ("lndm", "32"), ("lndm", "bf16"), ("paper", "fp16")]
)
def test_few_shapes_are_overfitted(tmp_path, model, precision):
    settings = {
        "optimiser": {"rate": 0.01},
        "loss": {"adversarial": 0},
        "machine": {"precision": precision},
    }
    training_step, batch = make_training_step(tmp_path, model, **settings), make_small_batch()
    for step in range(250):
        training_step([batch], 4, step / 250)
    error = chamfer_distance(training_step.model(batch).points, batch.target.view(4, -1, 3))
    assert error < 0.05 * chamfer_distance(batch.pos, batch.target, batch.batch, batch.target_batch)


def test_discriminator_learns_and_its_gradient_reaches_generator(tmp_path):
    training_step = make_training_step(tmp_path, "paper", optimiser={"rate": 0.003})
    batch = make_small_batch()
    # The generator stands still, or it would win back some of what the discriminator learns.
    with mock.patch.object(training_step.optimizer, "step"):
        losses = [float(training_step([batch], 4, 0.1)[1]) for _ in range(40)]
    assert losses[0] > 1.2 > 0.4 > np.mean(losses[-5:])
    fine = training_step.model(batch).points
    logits = training_step.discriminator(Data(pos=make_discriminator_input(fine, batch)))
    reconstruction_loss = fine.square().mean()
    # Taking away the same loss without the discriminator leaves the adversarial gradient alone.
    (
        compute_generator_loss(reconstruction_loss, logits, fine, training_step.recipe.loss)
        - compute_generator_loss(reconstruction_loss, None, fine, training_step.recipe.loss)
    ).backward()
    assert all(weight.grad.abs().sum() > 0 for weight in training_step.model.generator.parameters())
    assert training_step.model.extractor.branches[0].embed[0].weight.grad.abs().sum() > 0
    assert all(weight.grad is None for weight in training_step.discriminator.parameters())


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_adversarial_step_in_mixed_precision(tmp_path, precision):
    training_step = make_training_step(tmp_path, "paper", machine={"precision": precision})
    assert all(training_step([make_small_batch()], 4, 0.1).isfinite().all() for _ in range(2))


def test_mixed_precision_samples_same_neighbors():
    pos = torch.rand(500, 3)
    with torch.autocast("cpu"):
        mixed = knn_graph(pos, 16)
    assert torch.equal(mixed, knn_graph(pos, 16))


def test_run_directory_is_complete_and_never_overwritten(pcn, tmp_path):
    recipe = make_tiny_recipe(
        pcn, name="pcn", validations=2
    )  # Nine shapes in fours: the last is alone.
    report = run_experiment(recipe, tmp_path)
    names = "best.safetensors curves.png last.safetensors metrics.csv samples.png"
    names += " settings.toml state.pt test"
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == names.split()
    rows = list(csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines()))
    assert [row["shapes"] for row in rows] == ["9", "18"]
    assert len(report.per_sample) == 9
    assert load_resumed_recipe("pcn", None, tmp_path).network["k"] == 8
    with pytest.raises(ValueError, match="--resume"):
        train(recipe, tmp_path)
    with pytest.raises(ValueError, match="batch_size was 4, not 3"):
        train(make_tiny_recipe(pcn, name="pcn", validations=2, batch_size=3), tmp_path, resume=True)

    tuned = load_recipe("pcn", pcn, init=tmp_path, epochs=1, optimiser={"rate": 1e-12})
    before, after = load_weights(tmp_path).network, train(tuned, tmp_path / "tuned").network
    torch.testing.assert_close(list(after.parameters()), list(before.parameters()))


@pytest.mark.parametrize("index", [signal.SIGINT, signal.SIGTERM])
def test_signal_saves_and_resumed_run_is_identical(pcn, tmp_path, index):
    def interrupt(step, out):
        if step == 4:
            os.kill(os.getpid(), index)
        return out

    recipe = make_tiny_recipe(pcn, "lndm", "pcn", epochs=3)
    networks = [torch.manual_seed(0) and CustomNetwork(*hook) for hook in ((), (interrupt,), ())]
    train(recipe, tmp_path / "whole", networks[0])
    with pytest.raises(TrainingStoppedError, match="Continue with --resume"):
        train(recipe, tmp_path / "cut", networks[1])
    train(recipe, tmp_path / "cut", networks[2], resume=True)
    assert networks[2].steps == 5
    torch.testing.assert_close(networks[2].state_dict(), networks[0].state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("fault", ["output", "gradient"])
def test_divergence_never_reaches_saved_weights(pcn, tmp_path, fault):
    def diverge(step, out):
        if step == 6 and fault == "gradient":
            out.register_hook(lambda grad: grad * torch.nan)
        return out * torch.nan if step == 6 and fault == "output" else out

    recipe = make_tiny_recipe(pcn, "lgan-ae", "pcn", machine={"save_seconds": 1e-9})
    with pytest.raises(ValueError, match="diverged"):
        train(recipe, tmp_path, CustomNetwork(diverge))
    assert load_weights(tmp_path, CustomNetwork()).network.decode.weight.isfinite().all()
    assert torch.load(tmp_path / "state.pt")["progress"]["step"] == 5


@pytest.mark.parametrize("machine", [{"accumulate": 2}, {"workers": 1}])
def test_accumulation_and_workers_change_nothing(pcn, tmp_path, machine):
    states = []
    for name, settings in (("plain", {}), ("other", machine)):
        torch.manual_seed(0)
        recipe = make_tiny_recipe(pcn, "lgan-ae", "pcn", batch_size=3, machine=settings)
        states.append(train(recipe, tmp_path / name, CustomNetwork()).network.state_dict())
    torch.testing.assert_close(*states)


def test_minutes_and_tensorboard(pcn, tmp_path):
    pytest.importorskip("tensorboard")
    recipe = make_tiny_recipe(
        pcn, "lgan-ae", "pcn", epochs=None, minutes=0.01, machine={"tensorboard": True}
    )
    assert recipe.epochs is None
    train(recipe, tmp_path, CustomNetwork())
    assert torch.load(tmp_path / "state.pt")["progress"]["seconds"] >= 0.6
    assert any((tmp_path / "tensorboard").iterdir())


def test_each_epoch_samples_each_sample_once_over_processes(pcn):
    order = ResumableBatchSampler(PCN(pcn).labels, 3, seed=0, balance=0)
    sampled = [
        sample
        for rank in range(2)
        for piece in islice(order.iterate_micro_batches(0, rank, 2, 1), 3)
        for sample, _ in piece
    ]
    assert sorted(sampled) == list(range(9))
    labels = np.array([0] * 990 + [1] * 10)
    balanced = next(
        ResumableBatchSampler(labels, 1000, seed=0, balance=1).iterate_micro_batches(0, 0, 1, 1)
    )
    assert 450 < sum(labels[sample] for sample, _ in balanced) < 550


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("epoch=3", "unknown setting epoch; choose from .*epochs"),
        ("optimiser.name=sgd", "optimiser.name should be 'adam' or 'muon'"),
        ("batch_size=many", "batch_size should be a valid integer"),
        ("epochs=0", "epochs should be greater than 0"),
        ("model=pointr", "choose from lndm, surface, paper"),
        ("network.width=64", "unknown setting network.width; choose from"),
    ],
)
def test_invalid_settings_are_rejected(pcn, tmp_path, setting, message):
    with pytest.raises(ValueError, match=message):
        train(load_recipe("paper", pcn, **parse_overrides([setting])), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_toml_recipe_overrides_its_base(tmp_path):
    (tmp_path / "own.toml").write_text('base = "paper"\nminutes = 5\n[optimiser]\nrate = 0.01')
    recipe = load_recipe(tmp_path / "own.toml", seed=3)
    assert (recipe.epochs, recipe.minutes, recipe.seed, recipe.loss.adversarial) == (
        None,
        5,
        3,
        0.05,
    )
    assert (recipe.optimiser.rate, recipe.optimiser.schedule) == (0.01, "halving")
