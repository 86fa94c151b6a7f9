"""The paper's Table 4: the full model, and the same without each of its parts."""

from pathlib import Path

from lndm_pyg.cli import run_script
from lndm_pyg.config import parse_overrides
from lndm_pyg.settings import merge_dicts
from lndm_pyg.training import load_recipe, run_study

RUNS = {
    "full": {},
    "without-lndfl": {"network": {"lndfl": False}},
    "without-attention": {"network": {"attention_layers": 0}},
    "without-discriminator": {"loss": {"adversarial": 0}},
}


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
