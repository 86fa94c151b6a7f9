"""The processes of a run, through Lightning Fabric."""

import logging
import os
from typing import Any

import torch
import torch.distributed as dist
from lightning_fabric import Fabric
from lightning_fabric.plugins import MixedPrecision, Precision
from lightning_fabric.plugins.environments import LightningEnvironment
from lightning_fabric.strategies import DDPStrategy

from lndm_pyg.config.hardware import HardwareSettings
from lndm_pyg.errors import InputError
from lndm_pyg.ops import resolve_device


def _make_precision_plugin(precision: str, accelerator: str) -> Precision:
    """Create the plugin explicitly, since Fabric would replace fp16 with bf16 on a CPU."""
    if precision == "fp16":
        return MixedPrecision("16-mixed", accelerator, torch.amp.GradScaler(accelerator))
    return MixedPrecision("bf16-mixed", accelerator) if precision == "bf16" else Precision()


def _supports_bfloat16(accelerator: str) -> bool:
    if accelerator == "cuda":
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    return accelerator == "cpu" and torch.cpu._is_avx512_bf16_supported()


class DistributedContext:
    """Launch the DDP processes, and provide all-reduce and all-gather over a Gloo group."""

    def __init__(self, settings: HardwareSettings) -> None:
        logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
        accelerator: str = settings.accelerator
        if accelerator == "auto":
            accelerator = resolve_device(None).type
        self.supports_bfloat16 = _supports_bfloat16(accelerator)
        self.precision = settings.precision
        if self.precision == "auto":
            self.precision = "bf16" if self.supports_bfloat16 else "32"
        device_count = int(os.environ.get("LOCAL_WORLD_SIZE", settings.devices))
        node_count = max(int(os.environ.get("WORLD_SIZE", device_count)) // device_count, 1)
        self.world_size = device_count * node_count
        plugins: list[Any] = [_make_precision_plugin(self.precision, accelerator)]
        if os.environ.get("SLURM_NTASKS") == "1" and "TORCHELASTIC_RUN_ID" not in os.environ:
            plugins.append(LightningEnvironment())  # Fabric would expect srun to launch each rank.
        try:
            self.fabric = Fabric(
                accelerator=accelerator,
                devices=device_count,
                num_nodes=node_count,
                strategy=DDPStrategy(find_unused_parameters=True)
                if self.world_size > 1
                else "auto",
                plugins=plugins,
            )
        except Exception as error:
            raise InputError(
                f"cannot use {device_count} {accelerator} device(s): {error}"
            ) from error
        self.fabric.launch()
        self.device, self.rank = self.fabric.device, self.fabric.global_rank
        default_workers = 4 if accelerator == "cuda" else 0
        self.worker_count = default_workers if settings.workers is None else settings.workers
        # A host group, so that these collectives never synchronize with a GPU.
        self._group = dist.new_group(backend="gloo") if self.world_size > 1 else None

    @property
    def is_global_zero(self) -> bool:
        return self.rank == 0

    def barrier(self) -> None:
        self.all_reduce_max(0)

    def all_reduce_max(self, *values: float) -> list[float]:
        """Return each value's maximum over the processes."""
        if self._group is None:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(tensor, dist.ReduceOp.MAX, self._group)
        return tensor.tolist()

    def all_gather(self, items: list[Any]) -> list[Any]:
        """Concatenate the ``items`` of all processes, in rank order."""
        if self._group is None:
            return items
        gathered: list[Any] = [None] * self.world_size
        dist.all_gather_object(gathered, items, self._group)
        return [item for part in gathered for item in part]

    def broadcast_buffers(self, network: torch.nn.Module) -> None:
        """Copy the batch-norm statistics of rank 0 to all processes."""
        if self.world_size > 1:
            for buffer in network.buffers():
                dist.broadcast(buffer, 0)
