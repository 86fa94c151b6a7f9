"""Complete a dataset's samples, and compute the metrics of each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from lndm_pyg.completion import BATCH_SIZE, Completer
from lndm_pyg.datasets import CompletionDataset, SeededDataset, derive_seed
from lndm_pyg.errors import InputError, prefix_errors
from lndm_pyg.geometry import Direction
from lndm_pyg.metrics import (
    compute_nearest_offsets,
    earth_movers_distance,
    fidelity,
    reduce_chamfer,
    reduce_density_aware,
    reduce_f_score,
    unidirectional_chamfer_distance,
    unidirectional_hausdorff_distance,
    unseen_f_score,
)
from lndm_pyg.models import Predictor
from lndm_pyg.ops import make_uniform_ptr
from lndm_pyg.transforms import LABEL_KEYS
from lndm_pyg.viz import Panel


class SamplePrediction(NamedTuple):
    """One sample's float64 clouds ``[N, 3]``, in the dataset's frame."""

    sample_index: int
    name: str
    category: str
    input_points: Tensor
    generated_points: Tensor
    output_points: Tensor  # What is scored: the generated points, after the input if it is kept.
    target_points: Tensor

    @classmethod
    def from_sample(
        cls, dataset: CompletionDataset, index: int, sample: Data, generated: Tensor, output: Tensor
    ) -> "SamplePrediction":
        name, category = dataset.get_name(index), dataset.get_category(index)
        return cls(
            index, name, category, sample.pos.double(), generated, output, sample.target.double()
        )


def load_sample(dataset: CompletionDataset, index: int) -> Data:
    """Load with a fixed seed, so that every model gets the same input."""
    return SeededDataset(dataset)[index, derive_seed(index)]


def is_input_scored(predictor: Predictor, dataset: CompletionDataset) -> bool:
    """Return false where published tables score the generated points alone."""
    if dataset.settings.predict == "gap":
        if predictor.task != "gap":
            raise InputError("these weights predict whole shapes: add --set data.predict=whole")
        return False
    return predictor.task == "gap" or not predictor.normalizer.requires_alignment


def predict_samples(
    completer: Completer, dataset: CompletionDataset, indices: Sequence[int]
) -> Iterator[SamplePrediction]:
    """Complete the samples at ``indices``."""
    aligned = completer.predictor.normalizer.requires_alignment
    keeps_input = is_input_scored(completer.predictor, dataset)
    for start in range(0, len(indices), BATCH_SIZE):
        samples, segments = [], []
        for index in indices[start : start + BATCH_SIZE]:
            sample = load_sample(dataset, index)
            scan = Data(**{key: value for key, value in sample if key not in LABEL_KEYS})
            with prefix_errors(dataset.get_name(index)):
                segments.append(completer.prepare(scan, aligned, mode="object"))
            samples.append((index, sample))
        for (index, sample), generated in zip(samples, completer.generate(segments), strict=True):
            output = (
                torch.cat([sample.pos.double(), generated.pos]) if keeps_input else generated.pos
            )
            yield SamplePrediction.from_sample(dataset, index, sample, generated.pos, output)


def compute_metrics(sample: SamplePrediction, emd: bool = False) -> dict[str, float]:
    """Return the scores, with distances x 1000. Without a target, they compare with the input."""
    output, target = sample.output_points, sample.target_points
    if len(target) == 0:
        # Against the generated points alone, since it would be zero with the input included.
        points = sample.generated_points if len(sample.generated_points) else output
        return {
            "fidelity": 1000 * float(fidelity(sample.input_points, points)),
            "fidelity_squared": 1000 * float(fidelity(sample.input_points, points, squared=True)),
            "ucd": 10_000 * float(unidirectional_chamfer_distance(sample.input_points, output)),
            "uhd": 100 * float(unidirectional_hausdorff_distance(sample.input_points, output)),
        }
    ptrs = make_uniform_ptr(1, len(output)), make_uniform_ptr(1, len(target))
    offsets = compute_nearest_offsets(output, target, *ptrs)
    scores = {
        "cd_l1": 1000 * reduce_chamfer(offsets, squared=False),
        "cd_l2": 1000 * reduce_chamfer(offsets, squared=True),
        "cd_l2_to_target": 1000 * offsets[0].compute_mean_distance(squared=True),
        "cd_l2_from_target": 1000 * offsets[1].compute_mean_distance(squared=True),
        "f_score": reduce_f_score(offsets),
        "dcd": reduce_density_aware(offsets),
        "unseen_f_score": unseen_f_score(output, target, scan=sample.input_points),
    }
    if emd:
        scores["emd"] = 1000 * earth_movers_distance(output, target)
    return {key: float(value) for key, value in scores.items()}


def make_panel_rows(samples: Sequence[SamplePrediction], up: Direction) -> list[list[Panel]]:
    """Return a row per sample: its input, its output and, if it has one, its target."""
    rows = []
    for sample in samples:
        input_points, target_points = sample.input_points.numpy(), sample.target_points.numpy()
        rows.append(
            [
                Panel(f"{sample.category}: input", input_points, up=up),
                Panel("output", input_points, sample.generated_points.numpy(), up),
                *(
                    [Panel("target", target_points=target_points, up=up)]
                    if len(target_points)
                    else []
                ),
            ]
        )
    return rows
