from pathlib import Path

from lndm_pyg.cli.options import Overrides, resolve_weights
from lndm_pyg.errors import InputError

_EVALUATION_KEYS = ("dataset", "root", "machine.accelerator", "machine.devices")


def evaluate(
    recipe: str,
    /,
    *,
    data: Path | None = None,
    weights: Path | None = None,
    model: str | None = None,
    predictions_dir: Path | None = None,
    json: bool = False,
    out: Path | None = None,
    emd: bool = False,
    predictions: bool = False,
    device: str | None = None,
    devices: int = 1,
    settings: Overrides = None,
) -> None:
    """Score weights on a dataset's test split, per category.

    Args:
        recipe: As for train. A run's settings.toml repeats that run's test.
        data: The dataset's directory. Default: datasets/NAME.
        weights: A weights file or a run directory. Default: the shipped weights.
        model: Your network, as my_package:MyNetwork, if the weights are its own.
        predictions_dir: Score another program's outputs, named as --predictions names ours.
        json: Print one JSON object instead of the table.
        out: A directory for the tables, the per-sample scores and a picture.
        emd: Add the earth mover's distance.
        predictions: Also write each output under --out, as PLY.
        device: cpu, cuda or cuda:N. Default: a GPU if there is one.
        devices: GPUs, or CPU processes, on this machine.
        settings: A data or machine setting, as in --set data.missing=0.5. May be repeated.
    """
    from lndm_pyg import evaluation
    from lndm_pyg.config import DistributedContext, load_recipe, parse_overrides
    from lndm_pyg.ops import resolve_device
    from lndm_pyg.settings import flatten_dict, merge_dicts

    overrides = parse_overrides(settings or ())
    for key in flatten_dict(overrides):
        if key not in _EVALUATION_KEYS and not key.startswith("data."):
            raise InputError(
                f"{key} has no effect on eval; it takes data.*, {', '.join(_EVALUATION_KEYS)}"
            )
    machine = {"devices": devices, "accelerator": resolve_device(device).type}
    resolved_recipe = load_recipe(recipe, data, **merge_dicts({"machine": machine}, overrides))
    context = DistributedContext(resolved_recipe.machine)
    device = device if context.world_size == 1 else None
    report = evaluation.evaluate(
        resolved_recipe,
        resolve_weights(weights, model),
        out,
        emd,
        predictions,
        context,
        device,
        predictions_directory=predictions_dir,
    )
    if context.is_global_zero:
        print(report.to_json() if json else report)
