"""Train the shipped weights, on simulated scans of freely licensed shapes."""

from pathlib import Path

import torch

from lndm_pyg.cli import run_script
from lndm_pyg.config import parse_overrides
from lndm_pyg.models import LAST_WEIGHTS_NAME, load_weights, save_weights
from lndm_pyg.training import load_recipe, train


def main(data: Path, out: Path, /, *settings: str) -> None:
    """Write OUT/surface.safetensors, the final weights in half precision.

    Settings look like minutes=480 or init=starter. Running it again
    continues the run.
    """
    train(load_recipe("pretrain", data, **parse_overrides(settings)), out, resume=True)
    save_weights(out / "surface.safetensors", load_weights(out / LAST_WEIGHTS_NAME), torch.float16)


if __name__ == "__main__":
    run_script(main)
