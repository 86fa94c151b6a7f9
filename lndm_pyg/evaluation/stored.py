"""Outputs on disk: another program's predictions, and the examples that a comparison draws."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from lndm_pyg.datasets import CompletionDataset
from lndm_pyg.errors import InputError
from lndm_pyg.evaluation.scoring import SamplePrediction, load_sample
from lndm_pyg.files import wrap_read_errors, write_atomically
from lndm_pyg.io import list_cloud_files, read_cloud, write_cloud

EXAMPLES_NAME = "examples.npz"


def _get_relative_name(name: str) -> str:
    """Names come from list files, and must not escape the directory."""
    return "/".join(part for part in Path(name).parts if part.strip("./\\"))


def save_prediction(directory: Path, sample: SamplePrediction) -> None:
    write_cloud(directory / f"{_get_relative_name(sample.name)}.ply", sample.output_points.numpy())


def read_predictions(
    directory: Path, dataset: CompletionDataset, indices: Sequence[int]
) -> Iterator[SamplePrediction]:
    """Yield the samples at ``indices``, with the outputs ``directory/<name>.<suffix>``."""
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory")
    paths: dict[str, list[Path]] = {}
    for path in list_cloud_files(directory):
        paths.setdefault(path.relative_to(directory).with_suffix("").as_posix(), []).append(path)
    names = [_get_relative_name(name) for name in dataset.names]
    if missing := [name for name in names if name not in paths]:
        raise InputError(
            f"{directory}: lacks {len(missing)} of {len(names)} predictions, "
            f"such as {missing[0]}.ply"
        )
    for index in indices:
        path, *others = paths[names[index]]
        if others:
            raise InputError(f"{path}: is ambiguous, since {others[0].name} has the same name")
        sample, output = load_sample(dataset, index), torch.from_numpy(read_cloud(path).pos)
        scan = sample.pos.double()
        generated = output[len(scan) :] if torch.equal(output[: len(scan)], scan) else output
        yield SamplePrediction.from_sample(dataset, index, sample, generated, output)


def save_examples(directory: Path, samples: Sequence[SamplePrediction]) -> None:
    arrays: dict[str, np.ndarray] = {
        key: np.array([getattr(sample, key) for sample in samples])
        for key in SamplePrediction._fields[:3]
    }
    for position, sample in enumerate(samples):
        for key in SamplePrediction._fields[3:]:
            arrays[f"{key}_{position}"] = getattr(sample, key).float().numpy()
    with write_atomically(directory / EXAMPLES_NAME) as path, path.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def load_examples(directory: Path) -> list[SamplePrediction]:
    path, keys = directory / EXAMPLES_NAME, SamplePrediction._fields
    with wrap_read_errors(path, "NPZ"), np.load(path) as arrays:
        labels = zip(*(arrays[key].tolist() for key in keys[:3]), strict=True)
        return [
            SamplePrediction(
                *label, *(torch.from_numpy(arrays[f"{key}_{position}"]) for key in keys[3:])
            )
            for position, label in enumerate(labels)
        ]
