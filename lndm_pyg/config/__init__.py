"""Recipes, hardware settings and the distributed context."""

from lndm_pyg.config.distributed import DistributedContext
from lndm_pyg.config.hardware import HardwareSettings
from lndm_pyg.config.loading import load_recipe, load_saved_recipe, parse_overrides
from lndm_pyg.config.recipe import OptimizerSettings, Recipe

__all__ = [
    "DistributedContext",
    "HardwareSettings",
    "OptimizerSettings",
    "Recipe",
    "load_recipe",
    "load_saved_recipe",
    "parse_overrides",
]
