"""Every model on PF-Net's crop of ModelNet, under one budget and several seeds."""

from pathlib import Path

from lndm_pyg.cli import run_script
from lndm_pyg.config import parse_overrides
from lndm_pyg.evaluation import compare_runs
from lndm_pyg.models import MODELS
from lndm_pyg.settings import merge_dicts
from lndm_pyg.training import load_recipe, run_study

# For a budget of minutes on a CPU. At their published sizes, these baselines take too few steps.
SMALL_MODELS = ("lndm", "capsule", "mstcn", "grnet", "snowflake", "adapointr")


def main(
    data: Path, out: Path, /, *settings: str, seeds: int = 3, models: list[str] | None = None
) -> None:
    """Give the budget as minutes=10 or epochs=3. Running it again continues the runs."""
    recipes = {}
    for model in models or MODELS:
        values = {
            "model": model,
            "frame": "dataset",
            "size": "small" if model in SMALL_MODELS else "standard",
        }
        for seed in range(seeds):
            overrides = merge_dicts(values, parse_overrides(settings), {"seed": seed})
            recipes[f"{model}-{seed}"] = load_recipe("modelnet", data, **overrides)
    run_study(recipes, out)
    print(compare_runs([out / name for name in recipes], out))


if __name__ == "__main__":
    run_script(main)
