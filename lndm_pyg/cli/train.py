from pathlib import Path
from typing import Literal

from lndm_pyg.cli.options import Overrides, Vector


def train(
    recipe: str,
    /,
    *,
    data: Path | None = None,
    out: Path | None = None,
    up: Vector = None,
    model: str | None = None,
    size: Literal["small", "standard", "large"] | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    resume: bool = False,
    init: str | None = None,
    devices: int | None = None,
    precision: Literal["auto", "32", "bf16", "fp16"] | None = None,
    settings: Overrides = None,
) -> None:
    """Train a model, then score its best weights on the test split.

    Args:
        recipe: pcn, mvp, shapenet, shapenet55, projected55, completion3d, kitti, modelnet, folder,
            pretrain or paper; or a TOML file.
        data: The dataset's directory. Default: datasets/NAME.
        out: The run directory. Default: runs/RECIPE.
        up: The data's up direction: x, y, z, -x, -y, -z or X,Y,Z.
        model: lndm (the default), surface, paper, pfnet, pcn, lgan-ae, capsule, mstcn, grnet,
            snowflake or adapointr; or your own, as my_package:MyNetwork.
        size: small trains a baseline on a CPU, and large is our models' size for a GPU.
        epochs: Stop after this many passes. Schedules are scaled to the limit.
        minutes: Stop after this much time. Schedules are scaled to the limit.
        resume: Continue the run in --out, with its saved settings.
        init: Fine-tune these weights, this run's, or with 'starter' the shipped ones.
        devices: GPUs, or CPU processes, on this machine.
        precision: auto is bf16 where the hardware has it, else 32.
        settings: Any other setting, as in --set data.missing=0.5. May be repeated.
    """
    from lndm_pyg.config import load_recipe, parse_overrides
    from lndm_pyg.settings import drop_none_values, merge_dicts
    from lndm_pyg.training import load_resumed_recipe, run_experiment

    flags = {"model": model, "size": size, "epochs": epochs, "minutes": minutes, "init": init}
    machine = {"devices": devices, "precision": precision}
    overrides = merge_dicts(
        parse_overrides(settings or ()),
        drop_none_values(flags | {"machine": machine, "data": {"up": up}}),
    )
    out = out or Path("runs", Path(recipe).stem)
    resolved_recipe = (
        load_resumed_recipe(recipe, data, out, **overrides)
        if resume
        else load_recipe(recipe, data, **overrides)
    )
    run_experiment(resolved_recipe, out, resume=resume)
