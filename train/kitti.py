"""Fine-tune a PCN model on subsampled cars, and score it on KITTI's: the paper's Table 3."""

from pathlib import Path

from lndm_pyg.cli import run_script
from lndm_pyg.config import parse_overrides
from lndm_pyg.settings import merge_dicts
from lndm_pyg.training import load_recipe, run_experiment


def main(data: Path, pcn: Path, weights: Path, out: Path, /, *settings: str) -> None:
    """PCN is that data set's directory, and WEIGHTS a model trained on it."""
    start = {"init": str(weights), "data": {"reference": str(pcn.resolve())}}
    recipe = load_recipe("kitti", data, **merge_dicts(start, parse_overrides(settings)))
    run_experiment(recipe, out, resume=True)


if __name__ == "__main__":
    run_script(main)
