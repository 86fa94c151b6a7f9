"""Weights and run directories in format version 1, as release 0.1.0 wrote them.

version1.tar.xz is never regenerated. It holds untrained weights of each model, two runs that were
interrupted at step 3 of 6, their dataset, and the points that 0.1.0 generated from each.
"""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch

from lndm_pyg import Completer
from lndm_pyg.cli import main
from lndm_pyg.io import Box
from lndm_pyg.models import dense_input, load_weights

pytestmark = pytest.mark.filterwarnings("ignore:these weights expect")
SCAN_CENTER = np.array([3, 1, 0.5])
OPTIONS = {
    "default": {},
    "up": {"up": "x"},
    "aligned": {"aligned": True},
    "box": {"boxes": [Box.upright(centre=SCAN_CENTER, size=[1.4, 1.2, 2.2], yaw=0.1)]},
}


class CustomNetwork(torch.nn.Linear):
    def forward(self, data):
        return super().forward(dense_input(data, 32, False))


@pytest.fixture(scope="module")
def fixture_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("version1")
    with tarfile.open(Path(__file__).with_name("version1.tar.xz")) as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.mark.parametrize("name", ["lndm", "paper", "pfnet", "pcn", "lgan-ae", "custom"])
def test_weights_generate_same_points(fixture_directory, name):
    expected = np.load(fixture_directory / "expected.npz")
    network = CustomNetwork(3, 3) if name == "custom" else None
    completer = Completer(load_weights(fixture_directory / f"{name}.safetensors", network), "cpu")
    for case, options in OPTIONS.items():
        actual = completer(expected["scan"], **options)[len(expected["scan"]) :]
        np.testing.assert_allclose(actual, expected[f"{name}/{case}"], atol=1e-4, err_msg=case)


@pytest.mark.parametrize("name", ["run-lndm", "run-paper"])
def test_run_resumes_to_same_points(fixture_directory, tmp_path, name):
    run_directory = shutil.copytree(fixture_directory / name, tmp_path / name)
    paths = ["--data", str(fixture_directory / "data"), "--out", str(run_directory)]
    assert main(["train", "pcn", *paths, "--resume"]) == 0
    history = torch.load(run_directory / "state.pt")["progress"]["history"]
    assert [row["step"] for row in history] == [2, 4, 6]
    expected = np.load(fixture_directory / "expected.npz")
    completer = Completer(run_directory / "last.safetensors", "cpu")
    actual = completer(expected["scan"] - SCAN_CENTER, aligned=True)[len(expected["scan"]) :]
    np.testing.assert_allclose(actual, expected[name], atol=1e-3)
