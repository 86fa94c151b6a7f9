"""Evaluate a model on a dataset. Each sample counts once, on any number of processes."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from lndm_pyg.completion import Completer, Weights
from lndm_pyg.config import DistributedContext, Recipe
from lndm_pyg.datasets import CompletionDataset, adapt_dataset
from lndm_pyg.errors import InputError
from lndm_pyg.evaluation.protocols import PROTOCOLS
from lndm_pyg.evaluation.report import Report
from lndm_pyg.evaluation.scoring import (
    compute_metrics,
    is_input_scored,
    make_panel_rows,
    predict_samples,
)
from lndm_pyg.evaluation.stored import read_predictions, save_examples, save_prediction
from lndm_pyg.models import Predictor
from lndm_pyg.viz import save_png

_RENDERED_SAMPLE_COUNT = 6


def evaluate(
    recipe: Recipe,
    weights: Weights = None,
    out: str | Path | None = None,
    emd: bool = False,
    predictions: bool = False,
    context: DistributedContext | None = None,
    device: str | None = None,
    *,
    predictions_directory: str | Path | None = None,
    dataset: Any = None,
) -> Report:
    """Score a model on the recipe's test split.

    Args:
        weights: A weights file, a run directory, a loaded model or a module. Default: the
            shipped weights.
        out: A directory for the tables, the per-sample scores and a picture.
        emd: Add the earth mover's distance, which is slow.
        predictions: Also write each output under ``out``, as PLY.
        context: Running processes, instead of those of ``recipe.machine``.
        device: Where the network runs. The default is each process's own device.
        predictions_directory: Score these files instead of a model. They are named as
            ``predictions`` names ours, in any readable format.
        dataset: Instead of the test split, a sequence of ``Data`` with ``pos`` and ``target``.
    """
    if predictions and out is None:
        raise InputError("saving predictions requires an output directory")
    context = context or DistributedContext(recipe.machine)
    if predictions_directory is not None and (weights is not None or predictions):
        raise InputError("--predictions-dir excludes --weights and --predictions")
    if dataset is not None:
        dataset = adapt_dataset(dataset, "test", recipe.data)
    if predictions_directory is None:
        completer = Completer(weights, device or context.device)
        dataset, notes = _open_unseen_samples(recipe, completer.predictor, dataset)
        notes = _make_notes(completer.predictor, dataset, emd) + notes
        load_outputs = partial(predict_samples, completer)
    else:
        dataset = dataset or recipe.open_dataset("test")
        notes = _make_notes(None, dataset, emd)
        load_outputs = partial(read_predictions, Path(predictions_directory))
    protocol = PROTOCOLS[dataset.protocol]
    rendered_indices = set(
        np.linspace(0, len(dataset) - 1, _RENDERED_SAMPLE_COUNT).astype(int).tolist()
    )

    local_indices = range(context.rank, len(dataset), context.world_size)
    samples = load_outputs(dataset, local_indices)
    hides_progress = None if context.is_global_zero else True
    results = []
    for sample in tqdm(
        samples, "evaluating", len(local_indices), leave=False, disable=hides_progress
    ):
        label = {"name": sample.name, "category": sample.category}
        result: dict[str, Any] = {
            "index": sample.sample_index,
            "scores": label | compute_metrics(sample, emd),
        }
        if dataset.has_targets:
            result["input"] = label | compute_metrics(
                sample._replace(output_points=sample.input_points)
            )
        if protocol.requires_outputs:
            result["output"] = sample.output_points.float()
        if sample.sample_index in rendered_indices:
            result["sample"] = sample
        if predictions and out is not None:
            save_prediction(Path(out) / "predictions", sample)
        results.append(result)
    results = sorted(context.all_gather(results), key=lambda result: result["index"])

    def collect_values(key: str) -> list[Any]:
        return [result[key] for result in results if key in result]

    report = Report(
        collect_values("scores"), collect_values("input"), notes, up=dataset.settings.up
    )
    if protocol.add_scores:
        protocol.add_scores(report, dataset, collect_values("output"), context)
    if out is not None and context.is_global_zero:
        report.save(Path(out))
        save_examples(Path(out), collect_values("sample"))
        save_png(
            Path(out) / "examples.png",
            make_panel_rows(collect_values("sample"), dataset.settings.up),
        )
    return report


def _open_unseen_samples(
    recipe: Recipe, predictor: Predictor, dataset: CompletionDataset | None
) -> tuple[CompletionDataset, list[str]]:
    """Return the test split without the shapes that ``predictor`` was trained on, and notes."""
    if predictor.trained_shapes is None:  # Those weights were trained on a split by name.
        recipe = recipe.model_copy(
            update={"data": recipe.data.model_copy(update={"split_by": "name"})}
        )
    dataset = dataset or recipe.open_dataset("test")
    trained_shapes = predictor.trained_shapes or ()
    indices = [index for index, key in enumerate(dataset.signatures) if key not in trained_shapes]
    if not indices:
        raise InputError(f"{dataset.directory}: the weights were trained on all of its test shapes")
    if excluded_count := len(dataset) - len(indices):
        return dataset[indices], [
            f"{excluded_count} test samples were trained on, and are excluded."
        ]
    return dataset, []


def _make_notes(predictor: Predictor | None, dataset: CompletionDataset, emd: bool) -> list[str]:
    output = "each file's points"
    if predictor is not None:
        output = "the input with " * is_input_scored(predictor, dataset) + "the generated points"
    target = "the removed points" if dataset.settings.predict == "gap" else "the whole shape"
    notes = [f"{len(dataset)} {dataset.split} samples. Distances are x 1000, averaged by category."]
    if dataset.has_targets:
        notes += [
            "CD-L1 is half the sum of both directions' mean distances.",
            "CD-L2 is the sum of their mean squared distances.",
            "DCD is the density-aware Chamfer distance with alpha 1000, and is not scaled.",
            "Unseen F counts the points beyond 2% of the target's diagonal from the input.",
            f"Scored: {output}, against {target}.",
        ]
    else:
        notes.append("Fidelity is the mean distance from the input to the generated points.")
    if predictor is not None and predictor.normalizer.requires_alignment:
        notes.append(
            "Inputs are normalized by their complete shape or box, which a scan alone lacks."
        )
    if emd:
        notes.append("EMD is the exact mean matched distance on at most 1024 farthest points.")
    return notes
