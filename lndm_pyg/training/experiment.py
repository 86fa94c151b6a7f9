"""Training followed by evaluation."""

import copy
import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from lndm_pyg.config import DistributedContext, Recipe
from lndm_pyg.errors import InputError
from lndm_pyg.evaluation import Report, evaluate, format_markdown_table
from lndm_pyg.files import write_text
from lndm_pyg.models import load_weights
from lndm_pyg.training.extensions import Extensions
from lndm_pyg.training.loop import train
from lndm_pyg.training.run_directory import RunDirectory


def run_experiment(
    recipe: Recipe,
    out: str | Path,
    network: torch.nn.Module | None = None,
    resume: bool = False,
    **extensions: Any,
) -> Report:
    """:func:`train`, then score the best weights, print the table and save it in ``out/test``.

    It takes the same keyword arguments, and ``datasets`` must also have ``"test"``.
    """
    directory = RunDirectory(out)
    directory.check_writable(resume)
    recipe = directory.keep_legacy_settings(recipe)
    # Report a damaged test set before training, not after it.
    dataset = Extensions(**extensions).open_dataset(recipe, "test")
    evaluate_model = partial(evaluate, dataset=dataset if extensions.get("datasets") else None)
    context = DistributedContext(recipe.machine)
    initial = None
    if recipe.init is not None and not directory.state_path.exists():
        initial = load_weights(recipe.init, copy.deepcopy(network))
    trained = train(recipe, out, network, resume, context, **extensions)
    test_directory = Path(out) / "test"
    report = evaluate_model(
        recipe, load_weights(out, trained.network), test_directory, context=context
    )
    if initial is not None and initial.task == trained.task:
        report.extra_rows["initial weights"] = evaluate_model(
            recipe, replace(initial, trained_shapes=trained.trained_shapes), context=context
        ).mean
    if context.is_global_zero:
        report.save(test_directory)
        print(report)
    return report


def run_study(
    recipes: dict[str, Recipe],
    out: str | Path,
    networks: Mapping[str, torch.nn.Module] | None = None,
    **extensions: Any,
) -> dict[str, Report]:
    """Run or resume each recipe in ``out/<name>``, then print and save a table of their means.

    Args:
        networks: Your own modules, by the names of the ``recipes`` that train them.
    """
    if unknown := (networks or {}).keys() - recipes.keys():
        raise InputError(f"networks has {min(unknown)!r}, which is not among the recipes")
    reports = {
        name: run_experiment(
            recipe, Path(out, name), (networks or {}).get(name), True, **extensions
        )
        for name, recipe in recipes.items()
    }
    if not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0:
        means = {name: report.mean for name, report in reports.items()}
        table = format_markdown_table(means, "Run")
        text = f"{table}\n\nDistances are x 1000. Each run's test directory has its categories.\n"
        write_text(Path(out, "results.md"), text)
        write_text(Path(out, "results.json"), json.dumps(means, indent=2))
        print(f"\n{text}")
    return reports
