"""The one training loop, and run directories."""

from lndm_pyg.config import load_recipe
from lndm_pyg.errors import TrainingStoppedError
from lndm_pyg.training.experiment import run_experiment, run_study
from lndm_pyg.training.extensions import TrainingEvent
from lndm_pyg.training.loop import train
from lndm_pyg.training.prepare_data import prepare_data
from lndm_pyg.training.run_directory import load_resumed_recipe

__all__ = [
    "TrainingEvent",
    "TrainingStoppedError",
    "load_recipe",
    "load_resumed_recipe",
    "prepare_data",
    "run_experiment",
    "run_study",
    "train",
]
