"""Runs that could lose weights, hang, or report a score that is too good."""

import csv
import shutil
import subprocess
import sys

import pytest
import support
import torch
from support import TINY, make_tiny_recipe

from lndm_pyg.config import load_recipe
from lndm_pyg.evaluation import evaluate
from lndm_pyg.io import read_cloud, write_cloud
from lndm_pyg.models import Predictor, build_model, save_weights
from lndm_pyg.training import load_resumed_recipe, run_experiment, train
from lndm_pyg.training.optimizer import Muon
from lndm_pyg.transforms import Normalizer


@pytest.fixture(scope="module")
def pcn(tmp_path_factory):
    return support.write_pcn(tmp_path_factory.mktemp("pcn"))


def test_resume_without_state_is_rejected(pcn, tmp_path):
    recipe = make_tiny_recipe(pcn, "lndm", "pcn")
    train(recipe, tmp_path)
    (tmp_path / "state.pt").unlink()
    with pytest.raises(ValueError, match="--init"):
        train(recipe, tmp_path, resume=True)


def test_resume_accepts_moved_data_but_not_other_data(pcn, tmp_path):
    train(make_tiny_recipe(pcn, "lndm", "pcn"), tmp_path / "run")
    moved, other = (
        shutil.copytree(pcn, tmp_path / "moved"),
        support.write_pcn(tmp_path / "other", points=300),
    )
    train(
        load_resumed_recipe("pcn", moved, tmp_path / "run", epochs=3), tmp_path / "run", resume=True
    )
    with pytest.raises(ValueError, match="other shapes"):
        train(load_resumed_recipe("pcn", other, tmp_path / "run"), tmp_path / "run", resume=True)
    assert load_resumed_recipe("pcn", None, tmp_path / "run").root == str(moved)


def test_fine_tuning_keeps_better_initial_weights(pcn, tmp_path):
    train(make_tiny_recipe(pcn, "lndm", "pcn", epochs=10), tmp_path / "first")
    shutil.copy(tmp_path / "first/best.safetensors", tmp_path / "init")
    recipe = load_recipe(
        "pcn", pcn, init=tmp_path / "init", epochs=2, batch_size=1, optimiser={"rate": 1.0}
    )
    report = run_experiment(recipe, tmp_path / "tuned")
    assert (
        next(csv.DictReader((tmp_path / "tuned/metrics.csv").read_text().splitlines()))["step"]
        == "0"
    )
    assert report.extra_rows["initial weights"] == pytest.approx(report.mean)
    (tmp_path / "init").unlink()
    train(
        load_resumed_recipe("pcn", None, tmp_path / "tuned", epochs=3),
        tmp_path / "tuned",
        resume=True,
    )


def test_fine_tuning_inherits_boxes(furniture_directory, tmp_path):
    network = build_model("lndm", **TINY["lndm"])
    save_weights(tmp_path / "init", Predictor(network, Normalizer(boxes=True)))
    recipe = make_tiny_recipe(furniture_directory, "lndm", init=tmp_path / "init", epochs=1)
    assert recipe.augment.boxed > 0
    assert train(recipe, tmp_path / "run").normalizer.appends_box_corners


def test_trained_shapes_are_never_scored(furniture_directory, tmp_path):
    recipe = make_tiny_recipe(furniture_directory, "lndm", epochs=1)
    train(recipe, tmp_path / "run")
    trained, unseen = (recipe.open_dataset(split).shapes()[0] for split in ("train", "test"))
    write_cloud(tmp_path / "data/test/renamed.ply", read_cloud(trained.complete))
    with pytest.raises(ValueError, match="trained on all"):
        evaluate(load_recipe("folder", tmp_path / "data"), tmp_path / "run")
    shutil.copy(unseen.complete, tmp_path / "data/test/unseen.off")
    report = evaluate(load_recipe("folder", tmp_path / "data"), tmp_path / "run")
    assert [row["name"] for row in report.per_sample] == ["unseen"]
    assert "1 test samples were trained on, and are excluded." in report.notes


FAILING_WORKER = """
import os, sys, torch
from lndm_pyg.cli import main
from lndm_pyg.datasets import PCN
load_sample = PCN.load_sample
def fail_in_worker(*args):
    worker = torch.utils.data.get_worker_info()
    if worker and worker.id == 0:
        os.kill(os.getpid(), 9) if sys.argv[3] == "kill" else 1 / 0
    return load_sample(*args)
PCN.load_sample = fail_in_worker
main(["train", "pcn", "--data", sys.argv[1], "--out", sys.argv[2], "--set", "machine.workers=2"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the patch reaches workers only by fork")
@pytest.mark.parametrize("failure", ["raise", "kill"])
def test_worker_failure_ends_process(pcn, tmp_path, failure):
    command = [sys.executable, "-c", FAILING_WORKER, pcn, tmp_path / "run", failure]
    assert subprocess.run(command, capture_output=True, timeout=120).returncode == 1


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="torch.optim.Muon requires torch 2.9")
@pytest.mark.parametrize("shape", [(32, 64), (96, 32)])
def test_muon_matches_torch(shape):
    layers = [torch.nn.Linear(*shape, bias=False) for _ in range(2)]
    layers[1].load_state_dict(layers[0].state_dict())
    initial = layers[0].weight.detach().clone()
    reference = torch.optim.Muon(layers[1].parameters(), 0.01, 0.1, adjust_lr_fn="match_rms_adamw")
    optimizers = Muon(layers[0], 0.01, 0.1, use_bfloat16=False), reference
    for gradient in torch.randn(3, *initial.shape):
        for layer, optimizer in zip(layers, optimizers, strict=True):
            layer.weight.grad = gradient.clone()
            optimizer.step()
    actual, expected = (layer.weight - initial for layer in layers)
    assert (actual - expected).norm() < 0.02 * expected.norm()  # torch's runs in bfloat16.
