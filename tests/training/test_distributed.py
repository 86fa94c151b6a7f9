"""Runs in other processes: killed at random moments, and spread over two."""

import json
import os
import random
import socket
import subprocess
import sys
import time

import pytest
import support
import tomli_w
import torch
from safetensors.torch import load_file

LNDM = [sys.executable, "-m", "lndm_pyg"]
TWO_PROCESSES = """
import sys, torch
from lndm_pyg.config import DistributedContext
from lndm_pyg.training import load_recipe, train
recipe = load_recipe(sys.argv[1], machine={"accumulate": 2})
context = DistributedContext(recipe.machine)
network = train(recipe, sys.argv[2], context=context).network
torch.save(network.state_dict(), f"{sys.argv[2]}/{context.rank}.pt")
"""


def read_step(state_path):
    return torch.load(state_path)["progress"]["step"] if state_path.exists() else 0


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    settings = support.make_tiny_settings() | {
        "base": "pcn",
        "root": os.fspath(support.write_pcn(tmp_path / "pcn")),
    }
    (tmp_path / "recipe.toml").write_text(tomli_w.dumps(settings))
    return tmp_path / "recipe.toml"


def test_killed_run_ends_with_same_weights(recipe, tmp_path):
    def command(out):
        frequent_saves = "--set machine.save_seconds=0.05 --set validations=3 --epochs 40 --resume"
        return [*LNDM, "train", recipe, "--out", tmp_path / out, *frequent_saves.split()]

    reference_run, state = subprocess.Popen(command("whole")), tmp_path / "cut" / "state.pt"
    steps = []
    for delay in (random.Random(seed).uniform(0, 0.3) for seed in range(3)):
        previous_step = read_step(state)
        with subprocess.Popen(command("cut")) as run:
            while run.poll() is None and read_step(state) == previous_step:
                time.sleep(0.02)
            time.sleep(delay)
            run.kill()
        steps.append(read_step(state))
    subprocess.run(command("cut"), check=True)
    assert reference_run.wait() == 0
    assert 0 < steps[0] < steps[1] < steps[2] < 80
    for name in ("last.safetensors", "best.safetensors"):
        torch.testing.assert_close(
            *(load_file(tmp_path / out / name) for out in ("whole", "cut")), rtol=0, atol=0
        )


def test_two_processes_keep_identical_weights_and_count_each_sample_once(recipe, tmp_path):
    (tmp_path / "script.py").write_text(TWO_PROCESSES)
    with socket.create_server(("127.0.0.1", 0)) as free_socket:
        address = f"--master-addr 127.0.0.1 --master-port {free_socket.getsockname()[1]}"
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        *address.split(),
    ]
    subprocess.run(
        [*torchrun, tmp_path / "script.py", recipe, tmp_path / "run"], check=True, timeout=300
    )
    torch.testing.assert_close(
        *(torch.load(tmp_path / "run" / f"{rank}.pt") for rank in (0, 1)), rtol=0, atol=0
    )

    evaluate = [*LNDM, "eval", recipe, "--weights", tmp_path / "run", "--json", "--devices"]
    one, two = (
        json.loads(subprocess.check_output([*evaluate, count], timeout=300)) for count in "12"
    )
    assert one["samples"] == two["samples"] == 5
    assert two["mean"] == pytest.approx(one["mean"], rel=1e-5)


UNUSED_PARAMETER = """
import sys, torch
from lndm_pyg.models import dense_input
from lndm_pyg.training import load_recipe, train
class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.used, self.unused = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)
    def forward(self, data):
        return self.used(dense_input(data, 16, False))
recipe = load_recipe(sys.argv[1], machine={"devices": 2}, loss={"adversarial": 0})
train(recipe, sys.argv[2], Network())
print(f"rank {torch.distributed.get_rank()} finished")
"""


def test_single_slurm_task_trains_unused_parameter_on_two_processes(recipe, tmp_path):
    (tmp_path / "script.py").write_text(UNUSED_PARAMETER)
    slurm = {
        "SLURM_NTASKS": "1",
        "SLURM_JOB_NAME": "job",
        "SLURM_PROCID": "0",
        "SLURM_LOCALID": "0",
    }
    command = [sys.executable, tmp_path / "script.py", recipe, tmp_path / "run"]
    output = subprocess.check_output(command, env=os.environ | slurm, text=True, timeout=300)
    assert "rank 0 finished" in output and "rank 1 finished" in output
