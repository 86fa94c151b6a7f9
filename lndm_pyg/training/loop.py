"""The one training loop, for every model and dataset."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch_geometric.data import Data
from tqdm import tqdm

from lndm_pyg.completion import Completer
from lndm_pyg.config import DistributedContext, Recipe
from lndm_pyg.datasets import CompletionDataset, derive_seed, fork_seeded_rng
from lndm_pyg.errors import InputError, NonFiniteError, TrainingStoppedError
from lndm_pyg.evaluation import compute_metrics, predict_samples
from lndm_pyg.models import (
    BEST_WEIGHTS_NAME,
    LAST_WEIGHTS_NAME,
    Predictor,
    load_weights,
    read_weights_metadata,
    save_weights,
)
from lndm_pyg.training.extensions import Extensions, LossTerm, TrainingEvent
from lndm_pyg.training.loader import ResumableBatchSampler, load_batches, make_training_dataset
from lndm_pyg.training.run_directory import RunDirectory, TrainerState
from lndm_pyg.training.setup import create_predictor
from lndm_pyg.training.step import TrainingStep
from lndm_pyg.training.validation_log import log_validation

_STEPS_BETWEEN_GPU_CHECKS = 50


def train(
    recipe: Recipe,
    out: str | Path,
    network: torch.nn.Module | None = None,
    resume: bool = False,
    context: DistributedContext | None = None,
    *,
    datasets: Mapping[str, Any] | None = None,
    transform: Callable[[Data], Data] | None = None,
    loss_term: LossTerm | None = None,
    callbacks: Sequence[Callable[[TrainingEvent], None]] = (),
) -> Predictor:
    """Train in the run directory ``out``, and return the final model.

    Ctrl-C and SIGTERM save the run, then raise ``TrainingStoppedError``.

    Args:
        network: Your own module, instead of ``recipe.model``. It takes a ``Batch`` and returns
            ``[B, points, 3]``, a list of those from coarse to fine, or a ``Prediction``.
        resume: Continue the run in ``out``, or start it if there is none.
        context: Running processes, instead of those of ``recipe.machine``.
        datasets: Instead of the recipe's, a sequence of ``Data`` with ``pos`` and ``target`` for
            each of ``"train"`` and ``"val"``.
        transform: Applied to each training sample, before the recipe's augmentation.
        loss_term: Maps the ``Prediction`` and the ``Batch`` to a scalar that is added to the loss.
        callbacks: Each is called with a :class:`TrainingEvent` after each step and validation.
    """
    extensions = Extensions(datasets or {}, transform, loss_term, callbacks)
    if recipe.epochs is None and recipe.minutes is None:
        raise InputError("a run requires a limit: set epochs or minutes")
    directory = RunDirectory(out)
    directory.check_writable(resume)
    recipe = directory.keep_legacy_settings(recipe)
    splits = extensions.open_dataset(recipe, "train"), extensions.open_dataset(recipe, "val")
    recipe, predictor = create_predictor(recipe, splits[0], network)
    directory.check_same_settings(recipe)
    signatures = {key for dataset in splits for key in dataset.signatures if key is not None}
    # Include the shapes that the initial weights were trained on.
    if earlier_weights := next(directory.path.glob("*.safetensors"), recipe.init):
        signatures.update(read_weights_metadata(earlier_weights).get("trained_shapes") or ())
    predictor = replace(predictor, trained_shapes=frozenset(signatures))
    context = context or DistributedContext(recipe.machine)
    with ExitStack() as stack:
        stack.enter_context(
            torch.random.fork_rng([context.device] if context.device.type == "cuda" else [])
        )
        trainer = Trainer(recipe, predictor, *splits, directory, context, extensions)
        context.barrier()  # Every process has read the directory before rank 0 writes to it.
        if context.is_global_zero:
            stack.enter_context(directory.lock())
            directory.save_recipe(recipe)
        trainer.run()
    context.barrier()  # Rank 0 has finished writing.
    predictor.network.eval()
    return replace(predictor)  # Records its frame on the network again, after that of recipe.init.


@contextmanager
def _defer_signals() -> Iterator[list[int]]:
    """Record SIGINT and SIGTERM in a list, so that the loop can stop between two steps."""
    received: list[int] = []
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        signal_number: signal.signal(signal_number, lambda number, _: received.append(number))
        for signal_number in ((signal.SIGINT, signal.SIGTERM) if is_main_thread else ())
    }
    try:
        yield received
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)


class Trainer:
    def __init__(
        self,
        recipe: Recipe,
        predictor: Predictor,
        train_dataset: CompletionDataset,
        val_dataset: CompletionDataset,
        directory: RunDirectory,
        context: DistributedContext,
        extensions: Extensions,
    ) -> None:
        self.callbacks = extensions.callbacks
        self.recipe, self.predictor = recipe, predictor
        self.directory, self.context = directory, context
        self.train_dataset = make_training_dataset(
            train_dataset, recipe, predictor.normalizer, extensions.transform
        )
        self.val_dataset = val_dataset
        self.sampler = ResumableBatchSampler(
            train_dataset.labels, recipe.batch_size, recipe.seed, recipe.balance
        )
        saved = directory.load_state()
        if saved is None and recipe.init is not None:
            load_weights(recipe.init, predictor.network)
        with fork_seeded_rng(recipe.seed + 1):
            self.step = TrainingStep(predictor.network, recipe, context, extensions.loss_term)
        self.state = TrainerState()
        data_digest = train_dataset.content_digest + val_dataset.content_digest
        if saved:
            self.state = saved[0]
            if self.state.data_digest not in (None, data_digest):
                raise InputError(
                    f"{directory.path}: was started on other shapes than those in {recipe.root}; "
                    f"fine-tune on these with --init {directory.path} and a different --out"
                )
            self.step.load_state_dict(saved[1])
        self.state.data_digest = data_digest
        self.pending_losses: list[torch.Tensor] = []  # Still on the device.

    @property
    def progress(self) -> float:
        """The completed fraction of the run, by the nearer limit."""
        total_steps = (self.recipe.epochs or math.inf) * self.sampler.steps_per_epoch
        total_seconds = 60 * (self.recipe.minutes or math.inf)
        return min(max(self.state.step / total_steps, self.state.seconds / total_seconds), 1.0)

    def run(self) -> None:
        try:
            with _defer_signals() as signals:
                if self.state.step == 0 and not self.state.history:
                    self._save_state()  # So that weights never exist without a state.
                    if self.recipe.init is not None:
                        self._validate()  # The initial weights may remain the best.
                self._run_steps(signals)
        except NonFiniteError as error:
            raise NonFiniteError(
                f"{self.directory.path}: training diverged by step {self.state.step + 1} "
                f"({error}). The saved files are from an earlier step. Try a lower optimiser.rate."
            ) from error

    def _run_steps(self, signals: list[int]) -> None:
        state, context, machine = self.state, self.context, self.recipe.machine
        indices = self.sampler.iterate_micro_batches(
            state.step, context.rank, context.world_size, machine.accumulate
        )
        is_cuda = context.device.type == "cuda"
        loader = load_batches(self.train_dataset, indices, context.worker_count, is_cuda)
        bar = tqdm(
            total=1,
            initial=self.progress,
            bar_format="{percentage:3.0f}%|{bar}| {elapsed}<{remaining} {desc}",
            disable=None if context.is_global_zero else True,
        )
        start_time, saved_seconds = time.monotonic() - state.seconds, state.seconds
        with bar, closing(loader):
            while self.progress < 1:
                micro_batches = [next(loader) for _ in range(machine.accumulate)]
                num_samples = max(
                    self.sampler.get_batch_size(state.step), context.world_size * machine.accumulate
                )
                torch.manual_seed(derive_seed(self.recipe.seed, state.step, context.rank))
                self.pending_losses.append(self.step(micro_batches, num_samples, self.progress))
                state.step, state.sample_count = state.step + 1, state.sample_count + num_samples
                state.seconds, stop_signal = context.all_reduce_max(
                    time.monotonic() - start_time, max(signals, default=0)
                )

                self._notify("step", {"loss": self.pending_losses[-1][0]})
                should_validate = self._is_validation_due()
                should_save = (
                    should_validate
                    or stop_signal
                    or state.seconds - saved_seconds > machine.save_seconds
                )
                if (
                    should_save
                    or not is_cuda
                    or len(self.pending_losses) == _STEPS_BETWEEN_GPU_CHECKS
                ):
                    epoch = state.step / self.sampler.steps_per_epoch
                    bar.set_description_str(
                        f"epoch {epoch:.1f}, loss {self._collect_losses():.5f}", refresh=False
                    )
                bar.update(self.progress - bar.n)
                if should_validate:
                    self._validate()
                if should_save:
                    self._save_weights(LAST_WEIGHTS_NAME)  # First, since it rejects NaN.
                    self._save_state()
                    saved_seconds = state.seconds
                if stop_signal:
                    message = f"Saved {self.directory.path}. Continue with --resume."
                    raise TrainingStoppedError(message, int(stop_signal))

    def _notify(self, name: Literal["step", "validation"], values: Mapping[str, Any]) -> None:
        for callback in self.callbacks:
            callback(TrainingEvent(name, self.state.step, self.progress, values, self.predictor))

    def _is_validation_due(self) -> bool:
        is_epoch_end = self.state.step % self.sampler.steps_per_epoch == 0
        elapsed = self.progress - self.state.validated_progress
        return self.progress == 1 or (
            is_epoch_end and elapsed >= 1 / self.recipe.validations - 1e-9
        )

    def _collect_losses(self) -> float:
        """Add the pending losses to the state, and return the last reconstruction loss."""
        losses = np.sum(
            self.context.all_gather([torch.stack(self.pending_losses).cpu().numpy()]), axis=0
        )
        self.pending_losses.clear()
        if not np.isfinite(losses).all():
            raise NonFiniteError("the loss is not finite")
        for step_losses in losses:
            self.state.loss_sums = (self.state.loss_sums + step_losses.astype(float)).tolist()
        return float(losses[-1, 0])

    def _validate(self) -> None:
        state, context, size = self.state, self.context, len(self.val_dataset)
        context.broadcast_buffers(self.predictor.network)
        indices = np.linspace(0, size - 1, min(size, self.recipe.validation_samples)).astype(int)
        local_indices = indices[context.rank :: context.world_size].tolist()
        completer = Completer(self.predictor, context.device)
        samples = list(predict_samples(completer, self.val_dataset, local_indices))
        scores = context.all_gather([compute_metrics(sample) for sample in samples])
        step_count = state.step - (state.history[-1]["step"] if state.history else 0) or math.nan
        row = {
            "step": state.step,
            "epoch": state.step / self.sampler.steps_per_epoch,
            "shapes": state.sample_count,
            "seconds": state.seconds,
            "rate": self.recipe.optimiser.get_learning_rate(self.progress),
            "chamfer_loss": state.loss_sums[0] / step_count,
            "discriminator_loss": state.loss_sums[1] / step_count,
        }
        for key in ("cd_l1", "cd_l2", "f_score", "unseen_f_score"):
            row[f"val_{key}"] = float(np.mean([sample_scores[key] for sample_scores in scores]))
        state.history.append(row)
        state.loss_sums, state.validated_progress = [0.0, 0.0], self.progress
        error = row["val_cd_l2" if self.predictor.task == "gap" else "val_cd_l1"]
        if error < state.best_error:
            state.best_error = error
            self._save_weights(BEST_WEIGHTS_NAME)
        if context.is_global_zero:
            log_validation(self.directory, self.recipe, state.history, samples)
        self._notify("validation", dict(row))

    def _save_weights(self, name: str) -> None:
        if self.context.is_global_zero:
            save_weights(self.directory.path / name, self.predictor)

    def _save_state(self) -> None:
        if self.context.is_global_zero:
            self.directory.save_state(self.state, self.step.state_dict())
