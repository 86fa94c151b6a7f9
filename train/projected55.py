"""Train and test on Projected ShapeNet-55."""

from pathlib import Path

from lndm_pyg.cli import run_script
from lndm_pyg.config import parse_overrides
from lndm_pyg.training import load_recipe, run_experiment


def main(data: Path, out: Path, /, *settings: str) -> None:
    """Settings look like epochs=50 or model=paper. Running it again continues the run."""
    run_experiment(load_recipe("projected55", data, **parse_overrides(settings)), out, resume=True)


if __name__ == "__main__":
    run_script(main)
