"""Fit a recipe's network sizes and normalizer to its data."""

import numpy as np
import torch

from lndm_pyg.config import Recipe
from lndm_pyg.datasets import CompletionDataset, SeededDataset, fork_seeded_rng
from lndm_pyg.errors import InputError
from lndm_pyg.geometry import Frame
from lndm_pyg.models import (
    Predictor,
    TrainingTask,
    build_model,
    describe_network,
    get_model_class,
    is_import_path,
    move_to_device,
    resolve_model_settings,
    unwrap_network,
    wrap_network,
)
from lndm_pyg.training.loader import collate_samples
from lndm_pyg.transforms import Normalizer

_PROBE_COUNT = 64


def create_predictor(
    recipe: Recipe, dataset: CompletionDataset, network: torch.nn.Module | None
) -> tuple[Recipe, Predictor]:
    """Return the recipe with all network settings resolved, and the untrained model."""
    if not dataset.has_targets:
        raise InputError(f"{dataset.directory}: has no complete shapes to train on")
    indices = np.linspace(0, len(dataset) - 1, min(len(dataset), _PROBE_COUNT)).astype(int).tolist()
    probes = [SeededDataset(dataset)[index, index] for index in indices]
    spheres = [Frame.from_bounding_sphere(data.pos) for data in probes]
    normalizer = Normalizer(
        frame=recipe.frame,
        up=dataset.settings.up,
        centre=torch.stack([sphere.origin for sphere in spheres]).mean(0).tolist(),  # type: ignore[arg-type]
        radius=float(torch.stack([sphere.scale for sphere in spheres]).mean()),
        boxes=recipe.augment.boxed > 0,
    )
    if network is None:
        target_points = int(np.median([len(data.target) for data in probes]))
        task = TrainingTask(
            target_points, recipe.data.predict == "gap", normalizer.requires_alignment
        )
        task_values = get_model_class(recipe.model).get_task_settings(task)
        settings = resolve_model_settings(recipe.model, recipe.network, task_values)
        recipe = recipe.model_copy(update={"network": settings})
        with fork_seeded_rng(recipe.seed):
            network = build_model(recipe.model, **settings)
    elif is_import_path(name := describe_network(unwrap_network(network))[0]):
        recipe = recipe.model_copy(update={"model": name})
    if any(map(torch.nn.parameter.is_lazy, network.parameters())):  # The optimizer needs sizes.
        with fork_seeded_rng(recipe.seed), torch.no_grad():
            batch = collate_samples([normalizer.normalize_sample(data) for data in probes[:2]])
            wrap_network(network).eval()(move_to_device(batch, next(network.parameters()).device))
    return recipe, Predictor(network, normalizer, dataset.settings.predict)
