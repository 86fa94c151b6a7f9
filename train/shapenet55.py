"""Train on ShapeNet-55 or 34, and test at the three published difficulties."""

from dataclasses import replace
from pathlib import Path

from lndm_pyg.cli import run_script
from lndm_pyg.training import Devices, evaluate, load_recipe, parse_overrides, train


def main(data: Path, out: Path, /, *settings: str) -> None:
    """Settings look like epochs=50 or model=paper. Running it again continues the run."""
    recipe = load_recipe("shapenet55", data, **parse_overrides(settings))
    devices = Devices(recipe.machine)
    train(recipe, out, resume=True, devices=devices)
    for difficulty, missing in {"easy": 0.25, "median": 0.5, "hard": 0.75}.items():
        harder = replace(recipe, data=replace(recipe.data, missing=(missing,)))
        report = evaluate(harder, out, out / difficulty, devices=devices)
        if devices.is_first:
            print(f"{difficulty}: {missing:.0%} missing\n{report}\n")


if __name__ == "__main__":
    run_script(main)
