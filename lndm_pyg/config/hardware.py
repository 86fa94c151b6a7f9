"""A recipe's ``machine`` section."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from lndm_pyg.settings import NonNegativeInt, PositiveFloat, PositiveInt, Settings


class HardwareSettings(Settings):
    """Where a run executes. These settings may change when the run is resumed."""

    accelerator: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    devices: PositiveInt = 1  # Per machine. torchrun overrides it.
    # "auto" is bf16 where the hardware supports it, otherwise 32.
    precision: Annotated[Literal["auto", "32", "bf16", "fp16"], BeforeValidator(str)] = "auto"
    workers: NonNegativeInt | None = None  # Loader processes per device: 4 on a GPU, 0 on a CPU.
    accumulate: PositiveInt = 1  # Micro-batches per device and step.
    compile: bool = False
    tensorboard: bool = False
    save_seconds: PositiveFloat = 120.0
