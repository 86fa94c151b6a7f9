"""Train and test on PCN: the paper's Table 1."""

from pathlib import Path

from lndm_pyg.cli import run_script
from lndm_pyg.config import parse_overrides
from lndm_pyg.training import load_resumed_recipe, run_experiment


def main(data: Path, out: Path, /, *settings: str) -> None:
    """Settings look like epochs=50 or model=paper. Running it again continues the run."""
    recipe = load_resumed_recipe("pcn", data, out, **parse_overrides(settings))
    run_experiment(recipe, out, resume=True)


if __name__ == "__main__":
    run_script(main)
