import os
import tarfile
from pathlib import Path

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Read when PyG first imports Triton, just below.

from support import TINY

from lndm_pyg.datasets import write_furniture
from lndm_pyg.models import Predictor, build_model, save_weights
from lndm_pyg.transforms import Normalizer

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["LNDM_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def extract_test_data(tmp_path_factory):
    """Return a function that extracts an archive of real files, or skips the test."""

    def extract_archive(name):
        directory = tmp_path_factory.getbasetemp() / f"real-{name}"
        if not (SHARED / f"{name}.tar.xz").exists():
            pytest.skip(f"needs the real files of {name}.tar.xz in ../shared/data")
        if not directory.exists():
            with tarfile.open(SHARED / f"{name}.tar.xz") as archive:
                archive.extractall(directory, filter="data")
        return directory

    return extract_archive


@pytest.fixture(scope="session")
def furniture_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("furniture")
    write_furniture(directory, 16)
    return directory


@pytest.fixture(scope="session")
def weights_path(tmp_path_factory):
    """An untrained model for scans. Frames and files work the same with any weights."""
    path = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    torch.manual_seed(0)
    save_weights(
        path, Predictor(build_model("lndm", **TINY["lndm"]), Normalizer(frame="scan", up="y"))
    )
    return path
