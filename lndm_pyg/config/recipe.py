"""The settings of a run. docs/training.md describes each one."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import Field

from lndm_pyg.config.hardware import HardwareSettings
from lndm_pyg.datasets import DATASETS, CompletionDataset, DataSettings
from lndm_pyg.losses import LossSettings
from lndm_pyg.settings import (
    Fraction,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Settings,
    drop_none_values,
    dump_settings,
)
from lndm_pyg.transforms import AugmentSettings, FrameName

_LINEAR_DECAY_FRACTION = 0.7


class OptimizerSettings(Settings):
    name: Literal["adam", "muon"] = "adam"
    rate: PositiveFloat = 0.001
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["cosine", "halving", "linear", "steps", "exponential"] = "cosine"
    # Pairs of a fraction of the run and the rate's factor there, for the last two schedules.
    steps: tuple[tuple[Fraction, PositiveFloat], ...] = ()
    max_gradient_norm: PositiveFloat | None = None

    def get_learning_rate(self, progress: float) -> float:
        """Return the learning rate when the fraction ``progress`` of the run has passed."""
        if self.schedule == "halving":  # Every 20 epochs of 400.
            return self.rate * 0.5 ** math.floor(progress * 20 + 1e-9)
        steps = [(0.0, 1.0), *sorted(self.steps)]
        if self.schedule == "steps":
            return self.rate * [factor for start, factor in steps if start <= progress][-1]
        if self.schedule == "exponential":
            starts, factors = zip(*steps, strict=True)
            return self.rate * math.exp(np.interp(progress, starts, np.log(factors)))
        if self.schedule == "linear":  # Constant, then a linear decay.
            warmup, decay = 0.05 + progress / 0.01, min((1 - progress) / _LINEAR_DECAY_FRACTION, 1)
        else:
            warmup, decay = 0.05 + progress / 0.03, (1 + math.cos(math.pi * progress)) / 2
        return self.rate * min(warmup, 1) * (0.01 + 0.99 * decay)


class Recipe(Settings):
    """Everything that determines a run."""

    dataset: str
    data: DataSettings = Field(default_factory=DataSettings)
    root: str = ""
    model: str = "lndm"
    size: Literal["small", "standard", "large"] = "standard"
    network: dict[str, Any] = Field(default_factory=dict)
    init: str | None = None
    frame: FrameName = "dataset"
    epochs: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    batch_size: PositiveInt = 24  # Samples per step, over all devices.
    seed: NonNegativeInt = 0
    balance: Fraction = 0.0  # 0 samples each shape once per epoch, 1 each category equally often.
    validations: PositiveInt = 20
    validation_samples: PositiveInt = 256
    augment: AugmentSettings = Field(default_factory=AugmentSettings)
    optimiser: OptimizerSettings = Field(default_factory=OptimizerSettings)
    loss: LossSettings = Field(default_factory=LossSettings)
    machine: HardwareSettings = Field(default_factory=HardwareSettings)

    def open_dataset(self, split: str) -> CompletionDataset:
        return DATASETS[self.dataset].open_split(self.root, split, **dict(self.data))

    def to_dict(self) -> dict[str, Any]:
        """Return the values that TOML can hold, which excludes ``None``."""
        return drop_none_values(dump_settings(self))
