"""Whole models on a GPU. The kernels' own tests use one too, when there is one."""

import pytest
import support
import torch
from torch_geometric.data import Data

from lndm_pyg import Completer
from lndm_pyg.config import DistributedContext
from lndm_pyg.models import build_model
from lndm_pyg.training import train
from lndm_pyg.training.loader import collate_samples
from lndm_pyg.training.step import TrainingStep

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize(
    ("model", "precision"),
    [("lndm", "bf16"), ("lndm", "fp16"), ("paper", "bf16"), ("surface", "bf16")],
)
def test_run_learns_and_its_weights_work_on_cpu(furniture_directory, tmp_path, model, precision):
    machine = {"accelerator": "cuda", "precision": precision}
    train(
        support.make_tiny_recipe(
            furniture_directory, model, epochs=40, validations=4, machine=machine
        ),
        tmp_path,
    )
    history = torch.load(tmp_path / "state.pt", map_location="cpu")["progress"]["history"]
    assert history[-1]["chamfer_loss"] < 0.8 * history[0]["chamfer_loss"]
    cpu, gpu = (
        Completer(tmp_path, device)(torch.tensor(support.make_half_scan()))
        for device in ("cpu", "cuda")
    )
    assert (cpu - gpu).norm(dim=1).median() < 1e-3


@pytest.mark.parametrize("compiled", [False, True])
def test_step_never_synchronizes_with_device(furniture_directory, monkeypatch, compiled):
    monkeypatch.setenv("LNDM_BACKEND", "triton")
    machine = {"accelerator": "cuda", "precision": "bf16", "compile": compiled}
    recipe = support.make_tiny_recipe(furniture_directory, "lndm", machine=machine)
    training_step = TrainingStep(
        build_model("lndm", **recipe.network), recipe, DistributedContext(recipe.machine)
    )
    samples = [Data(pos=torch.rand(size, 3), target=torch.rand(2 * size, 3)) for size in (40, 300)]
    training_step([collate_samples(samples)], 2, 0.1)
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = training_step([collate_samples(samples)], 2, 0.1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses.isfinite().all()
