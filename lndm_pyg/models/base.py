"""The interface between a network and the code that trains and runs it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from lndm_pyg.errors import InputError
from lndm_pyg.losses import LossSettings, compute_multi_scale_loss
from lndm_pyg.nn import reset_child_parameters
from lndm_pyg.settings import Settings


@dataclass
class Prediction:
    """A network's output for a batch, in the network's frame."""

    stages: list[Tensor]  # Clouds [B, points, 3], from coarse to fine.
    normals: Tensor | None = None  # [B, N, 3] for the last stage: outward, not normalized.
    confidence_logits: Tensor | None = None  # [B, N]: that a point is within 2% of the surface.
    # Maps queries [B, Q, 3] to the logits [B, Q] that they are inside the shape. An optional second
    # argument is a slice of the clouds, to which the queries then belong.
    occupancy: Callable[..., Tensor] | None = None
    losses: dict[str, Tensor] = field(default_factory=dict)  # Added to the training loss.
    whole_logits: Tensor | None = None  # [B]: that the input lacks nothing.

    @property
    def points(self) -> Tensor:
        """The last stage."""
        return self.stages[-1]

    def select(self, index: int) -> "Prediction":
        """Return the last stage of cloud ``index``, as a batch of one."""

        def compute_occupancy(queries: Tensor) -> Tensor:
            assert self.occupancy is not None
            return self.occupancy(queries, slice(index, index + 1))

        points, normals, logits, whole_logits = (
            None if values is None else values[index : index + 1]
            for values in (self.points, self.normals, self.confidence_logits, self.whole_logits)
        )
        assert points is not None
        return Prediction(
            [points],
            normals,
            logits,
            compute_occupancy if self.occupancy else None,
            {},
            whole_logits,
        )


class TrainingTask(NamedTuple):
    """The properties of a training set that a network's default sizes depend on."""

    target_points: int
    predicts_gap: bool
    is_benchmark: bool  # False for scans in arbitrary units and positions.


class CompletionNetwork(torch.nn.Module):
    """A network whose ``forward`` maps a ``Batch`` to a :class:`Prediction`."""

    settings: Any
    recipe_defaults: ClassVar[dict[str, Any]] = {}  # A recipe or an override takes precedence.
    # Recipe values for each ``size`` other than "standard". They take precedence over the defaults.
    size_presets: ClassVar[dict[str, Any]] = {}
    published_epochs: ClassVar[int | None] = None  # Replaces a shipped recipe's epochs.
    label_suffix: ClassVar[str] = ""  # Follows the run's name in a comparison.
    # The values that apply to stored weights and runs in which these settings are absent.
    legacy_settings: ClassVar[dict[str, Any]] = {}

    @classmethod
    def get_task_settings(cls, task: TrainingTask) -> dict[str, Any]:
        """Return the settings that depend on ``task``."""
        return {"output_points": max(round(task.target_points / 128), 1) * 128}

    def reset_parameters(self) -> None:
        """Reinitialize, as the constructor does."""
        if isinstance(getattr(self, "settings", None), Settings):
            self.load_state_dict(type(self)(self.settings).state_dict())
        else:
            reset_child_parameters(self)

    def generate(self, data: Data, num_points: int | None, remove_outliers: bool) -> Prediction:
        """Predict for completion. A network with a fixed output size ignores both options."""
        return self(data)

    def compute_loss(
        self, prediction: Prediction, batch: Batch, settings: LossSettings, progress: float
    ) -> Tensor:
        """Compute the reconstruction loss, when the fraction ``progress`` of the run has passed."""
        return compute_multi_scale_loss(prediction.stages, batch, settings, progress)

    def make_discriminator(self) -> torch.nn.Module | None:
        """Create a module from ``pos [B, N, 3]`` to logits ``[B]``.

        ``None`` selects the paper's.
        """
        return None


class _NetworkAdapter(CompletionNetwork):
    """Adapts a module that returns a tensor ``[B, N, 3]``, a list of them, or a ``Prediction``."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, data: Batch) -> Prediction:
        output = self.module(data)
        if not isinstance(output, Prediction):
            output = Prediction(list(output) if isinstance(output, list | tuple) else [output])
        stages: list[Any] = output.stages
        for stage in stages or [None]:
            actual = list(stage.shape) if isinstance(stage, Tensor) else type(stage).__name__
            if (
                not isinstance(stage, Tensor)
                or len(actual) != 3
                or actual[::2] != [data.num_graphs, 3]
            ):
                raise InputError(
                    f"the network must return shape [{data.num_graphs}, points, 3], not {actual}"
                )
        return output

    def make_discriminator(self) -> torch.nn.Module | None:
        return getattr(self.module, "discriminator", lambda: None)()


def unwrap_network(network: torch.nn.Module) -> torch.nn.Module:
    """Return the module inside DDP and ``torch.compile``, whose keys have no wrapper prefix."""
    if isinstance(network, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel):
        return unwrap_network(network.module)
    inner = getattr(network, "_orig_mod", None)
    return network if inner is None else unwrap_network(inner)


def wrap_network(network: torch.nn.Module) -> CompletionNetwork:
    """Return ``network`` with the :class:`CompletionNetwork` interface. Parameters are shared."""
    inner = unwrap_network(network)
    return inner if isinstance(inner, CompletionNetwork) else _NetworkAdapter(network)
