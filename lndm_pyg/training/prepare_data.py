"""Check a dataset, and build its caches ahead of training."""

from pathlib import Path

from lndm_pyg.config import load_recipe, parse_overrides
from lndm_pyg.datasets import SPLITS
from lndm_pyg.errors import InputError


def prepare_data(name: str, root: Path | None = None, /, *settings: str) -> None:
    """Read every file of every split, and print what was found or what is wrong.

    Args:
        root: The dataset's directory. Default: datasets/NAME.
        settings: Such as data.categories=chair,table.
    """
    recipe = load_recipe(name, root, **parse_overrides(settings))
    failed = []
    for split in SPLITS:
        try:
            dataset = recipe.open_dataset(split)
        except InputError as error:
            print(f"{split}: {error}")
            failed.append(split)
        else:
            counts = f"{len(dataset)} samples in {len(dataset.categories)} categories"
            print(f"{split}: {counts}, cached in {dataset.cache.path}")
    if failed:
        raise InputError(f"{recipe.root}: not ready: {', '.join(failed)}")
