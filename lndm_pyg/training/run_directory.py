"""A run's directory: its settings, and the state from which it resumes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w
import torch
from filelock import FileLock, Timeout

from lndm_pyg.config import Recipe, load_recipe, load_saved_recipe
from lndm_pyg.errors import InputError
from lndm_pyg.files import TEMPORARY_SUFFIX, wrap_read_errors, write_atomically, write_text
from lndm_pyg.models import get_model_class, is_import_path
from lndm_pyg.settings import flatten_dict

FORMAT_VERSION = 1
# The settings and sections that may differ between a run and its continuation.
_RESUME_MUTABLE_KEYS = ("machine", "root", "init", "epochs", "minutes")
# The key in state.pt of each TrainerState field.
_STATE_KEYS = {
    "step": "step",
    "sample_count": "shapes",
    "seconds": "seconds",
    "best_error": "best",
    "validated_progress": "validated",
    "history": "history",
    "loss_sums": "losses",
    "data_digest": "data_digest",
}


@dataclass
class TrainerState:
    """A run's state, apart from its networks and optimizers."""

    step: int = 0
    sample_count: int = 0
    seconds: float = 0.0
    best_error: float = float("inf")
    validated_progress: float = 0.0  # The completed fraction of the run at the last validation.
    history: list[dict[str, float]] = field(default_factory=list)
    loss_sums: list[float] = field(default_factory=lambda: [0.0, 0.0])  # Since then.
    data_digest: str | None = None  # Identifies the training and validation shapes.


class RunDirectory:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.settings_path, self.state_path = self.path / "settings.toml", self.path / "state.pt"
        self.metrics_path = self.path / "metrics.csv"

    def check_writable(self, resume: bool) -> None:
        """Raise if training would overwrite anything but the run that is being resumed."""
        if resume and self.settings_path.exists():
            if not self.state_path.exists() and any(self.path.glob("*.safetensors")):
                raise InputError(
                    f"{self.state_path} is missing, so the run cannot be resumed; "
                    f"start from its weights with --init {self.path} and a different --out"
                )
        elif self.path.is_file() or any(
            not item.name.startswith(".") for item in self.path.glob("*")
        ):
            advice = "continue it with --resume, or " if self.settings_path.exists() else ""
            raise InputError(
                f"output directory {self.path} is not empty; {advice}pass a different --out"
            )

    def load_recipe(self) -> Recipe | None:
        return load_saved_recipe(self.settings_path) if self.settings_path.exists() else None

    def keep_legacy_settings(self, recipe: Recipe) -> Recipe:
        """Return ``recipe`` with the saved values of the settings whose defaults have changed."""
        if (saved := self.load_recipe()) is None:
            return recipe
        keys = get_model_class(recipe.model).legacy_settings.keys() & saved.network.keys()
        network = {key: saved.network[key] for key in keys} | recipe.network
        data = recipe.data.model_copy(update={"split_by": saved.data.split_by})
        return recipe.model_copy(update={"network": network, "data": data})

    def check_same_settings(self, recipe: Recipe) -> None:
        if (saved_recipe := self.load_recipe()) is None:
            return
        saved, current = flatten_dict(saved_recipe.to_dict()), flatten_dict(recipe.to_dict())
        if is_import_path(recipe.model) and not is_import_path(saved_recipe.model):
            saved["model"] = recipe.model  # Older runs of a user's network name one of ours.
        differences = [
            f"{key} was {saved.get(key)}, not {current.get(key)}"
            for key in sorted(saved.keys() | current.keys())
            if saved.get(key) != current.get(key)
            and key.partition(".")[0] not in _RESUME_MUTABLE_KEYS
        ]
        if differences:
            raise InputError(
                f"{self.path}: was started with other settings: {'; '.join(differences)}"
            )

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude other training processes from the directory."""
        file_lock = FileLock(self.path / ".lock", timeout=0)
        try:
            file_lock.acquire()
        except Timeout:
            raise InputError(f"{self.path}: another process is training in it") from None
        except OSError as error:
            raise InputError(f"{self.path}: cannot be written: {error.strerror}") from error
        try:
            yield
        finally:
            file_lock.release()

    def save_recipe(self, recipe: Recipe) -> None:
        for temporary_path in self.path.glob(f".*{TEMPORARY_SUFFIX}"):  # Left by a killed run.
            temporary_path.unlink()
        write_text(self.settings_path, tomli_w.dumps(recipe.to_dict()))

    def save_state(self, state: TrainerState, networks: dict[str, Any]) -> None:
        progress = {key: getattr(state, name) for name, key in _STATE_KEYS.items()}
        record = {"format_version": FORMAT_VERSION, "progress": progress, "networks": networks}
        with write_atomically(self.state_path, durable=True) as path, path.open("wb") as file:
            torch.save(record, file)

    def load_state(self) -> tuple[TrainerState, dict[str, Any]] | None:
        if not self.state_path.exists():
            return None
        with wrap_read_errors(self.state_path, "run state"):
            record = torch.load(self.state_path, map_location="cpu", weights_only=True)
            if record["format_version"] != FORMAT_VERSION:
                raise InputError(
                    f"has format {record['format_version']}; upgrade lndm-pyg to open it"
                )
            progress = {"data_digest": None} | record["progress"]
            return TrainerState(
                **{name: progress[key] for name, key in _STATE_KEYS.items()}
            ), record["networks"]


def load_resumed_recipe(
    name: str | Path, root: str | Path | None, run: str | Path, **overrides: Any
) -> Recipe:
    """Like :func:`load_recipe`, but use the saved settings if ``run`` has already started."""
    directory = RunDirectory(run)
    if not directory.settings_path.exists():
        return load_recipe(name, root, **overrides)
    dataset = load_recipe(name, root, dataset=overrides.get("dataset")).dataset
    return load_saved_recipe(directory.settings_path, root, **overrides | {"dataset": dataset})
