"""One optimization step of the generator and, if there is one, the discriminator."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from lndm_pyg.config import DistributedContext, OptimizerSettings, Recipe
from lndm_pyg.losses import (
    compute_discriminator_loss,
    compute_generator_loss,
    make_discriminator_input,
)
from lndm_pyg.models import AttentionDiscriminator, move_to_device, wrap_network
from lndm_pyg.training.extensions import LossTerm
from lndm_pyg.training.optimizer import build_optimizer


class _DiscriminatorWrapper(torch.nn.Module):
    """Takes its points inside a ``Data``, since Fabric casts bare tensors to half precision."""

    def __init__(self, discriminator: torch.nn.Module) -> None:
        super().__init__()
        self.discriminator = discriminator

    def forward(self, data: Data) -> Tensor:
        return self.discriminator(data.pos)


class TrainingStep:
    """Owns the networks and their optimizers."""

    def __init__(
        self,
        network: torch.nn.Module,
        recipe: Recipe,
        context: DistributedContext,
        loss_term: LossTerm | None = None,
    ) -> None:
        self.loss_term = loss_term
        self.model, self.recipe, self.context = wrap_network(network), recipe, context
        self.fabric = context.fabric
        self.stateful: dict[str, Any] = {"generator": network}  # By their keys in state.pt.
        self.discriminator = None
        if recipe.loss.adversarial:
            module = self.model.make_discriminator() or AttentionDiscriminator()
            self.discriminator = self.stateful["discriminator"] = _DiscriminatorWrapper(module)
            self.wrapped_discriminator, self.discriminator_optimizer = self._setup_module(
                self.discriminator,
                OptimizerSettings(rate=recipe.optimiser.rate),
                "discriminator_optimiser",
            )
        self.generator, self.optimizer = self._setup_module(
            self.model, recipe.optimiser, "generator_optimiser"
        )
        if scaler := getattr(self.fabric.strategy.precision, "scaler", None):
            self.stateful["scaler"] = scaler

    def _setup_module(
        self, module: torch.nn.Module, settings: OptimizerSettings, optimizer_key: str
    ) -> tuple[Any, Any]:
        module.to(self.context.device).train()
        optimizer = build_optimizer(module, settings, self.context.supports_bfloat16)
        self.stateful[optimizer_key] = optimizer
        compiled: Any = torch.compile(module) if self.recipe.machine.compile else module
        return self.fabric.setup(compiled, optimizer)

    def state_dict(self) -> dict[str, Any]:
        return {key: part.state_dict() for key, part in self.stateful.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for key, part in self.stateful.items():
            if key != "scaler" or key in state:  # The precision may change on resuming.
                part.load_state_dict(state[key])

    def __call__(self, micro_batches: list[Batch], num_samples: int, progress: float) -> Tensor:
        """Train on this process's ``micro_batches`` of a global batch of ``num_samples``.

        Returns its contribution ``[2]`` to the reconstruction and discriminator losses, on the
        device.
        """
        losses, settings = torch.zeros(2, device=self.context.device), self.recipe.loss
        discriminator_inputs = []
        for batch in micro_batches:
            move_to_device(batch, self.context.device)
            fraction = batch.num_graphs / num_samples
            with self.fabric.no_backward_sync(
                self.generator, enabled=batch is not micro_batches[-1]
            ):
                prediction = self.generator(batch)
                # A view, since Fabric rejects autograd.grad with respect to a module's own output.
                points = prediction.stages[-1] = prediction.points.view_as(prediction.points)
                loss = self.model.compute_loss(prediction, batch, settings, progress)
                loss = sum(prediction.losses.values(), loss)
                if self.loss_term is not None:
                    loss = loss + self.loss_term(prediction, batch)
                logits = None
                if self.discriminator is not None:
                    clouds = make_discriminator_input(points, batch)
                    discriminator_inputs.append((Data(pos=clouds.detach()), fraction))
                    with self.fabric.autocast():
                        logits = self.discriminator(Data(pos=clouds))
                self._backward(compute_generator_loss(loss, logits, points, settings), fraction)
            losses[0] += loss.detach() * fraction
        if max_norm := self.recipe.optimiser.max_gradient_norm:
            self.fabric.clip_gradients(
                self.generator, self.optimizer, max_norm=max_norm, error_if_nonfinite=False
            )
        self._update_parameters(self.optimizer, progress)

        for index, (data, fraction) in enumerate(discriminator_inputs, 1):
            with self.fabric.no_backward_sync(
                self.wrapped_discriminator, enabled=index < len(discriminator_inputs)
            ):
                loss = compute_discriminator_loss(self.wrapped_discriminator(data))
                self._backward(loss, fraction)
            losses[1] += loss.detach() * fraction
        if discriminator_inputs:
            self._update_parameters(self.discriminator_optimizer, progress)
        return losses

    def _backward(self, loss: Tensor, fraction: float) -> None:
        self.fabric.backward(
            loss * (fraction * self.context.world_size)
        )  # DDP averages over ranks.

    def _update_parameters(self, optimizer: Any, progress: float) -> None:
        for group in optimizer.param_groups:
            group["lr"] = self.recipe.optimiser.get_learning_rate(progress)
        optimizer.step()
        optimizer.zero_grad()
