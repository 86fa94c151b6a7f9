"""The paper's Figure 9: a quarter, a half and three quarters of each shape missing."""

from pathlib import Path

from lndm_pyg.cli import run_script
from lndm_pyg.config import parse_overrides
from lndm_pyg.settings import merge_dicts
from lndm_pyg.training import load_recipe, run_study

RUNS = {f"missing-{percent}": {"data": {"missing": percent / 100}} for percent in (25, 50, 75)}


def main(recipe: str, data: Path, out: Path, /, *settings: str) -> None:
    """Every run gets the same settings, such as epochs=50. Running it again continues them."""
    shared = merge_dicts({"model": "paper"}, parse_overrides(settings))
    run_study(
        {
            name: load_recipe(recipe, data, **merge_dicts(shared, change))
            for name, change in RUNS.items()
        },
        out,
    )


if __name__ == "__main__":
    run_script(main)
