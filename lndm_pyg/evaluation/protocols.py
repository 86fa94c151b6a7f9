"""The scores that a benchmark adds to the per-sample ones. A dataset names its ``protocol``."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor

from lndm_pyg.config import DistributedContext
from lndm_pyg.evaluation.report import Report, average_by_category
from lndm_pyg.metrics import consistency, minimal_matching_distance


class Protocol(NamedTuple):
    # Extends the report, given the dataset, each sample's output, and the processes.
    add_scores: Callable[[Report, Any, list[Tensor], DistributedContext], None] | None = None
    requires_outputs: bool = False


def _add_difficulty_scores(
    report: Report, dataset: Any, outputs: list[Tensor], context: DistributedContext
) -> None:
    """Add a row per missing fraction. The mean is their average."""
    for difficulty in dataset.difficulties:
        rows = [
            row
            for index, row in enumerate(report.per_sample)
            if dataset.get_difficulty(index) == difficulty
        ]
        report.extra_rows[f"{difficulty:.0%} missing"] = average_by_category(rows)


def _add_track_scores(
    report: Report, dataset: Any, outputs: list[Tensor], context: DistributedContext
) -> None:
    """Add MMD against the reference shapes, and consistency along the tracks."""
    if references := dataset.open_references():
        local_indices = range(context.rank, len(outputs), context.world_size)
        clouds = [outputs[index] for index in local_indices]
        distances = minimal_matching_distance(clouds, references).tolist() if clouds else []
        for index, distance in context.all_gather(list(zip(local_indices, distances, strict=True))):
            report.per_sample[index]["mmd"] = 1000 * distance
        report.notes.append(f"MMD is against {len(references)} reference cars.")
    else:
        report.notes.append("MMD requires PCN's cars: add --set data.reference=PCN_DIRECTORY.")
    if tracks := [track for track in dataset.list_tracks() if len(track) > 1]:
        clouds_by_track = ([outputs[index] for index in track] for track in tracks)
        report.overall["consistency"] = 1000 * float(consistency(clouds_by_track))
    else:
        report.notes.append("Consistency requires tracklets, which this directory lacks.")


def _add_rescaled_chamfer(
    report: Report, dataset: Any, outputs: list[Tensor], context: DistributedContext
) -> None:
    for row in (*report.per_sample, *report.input_alone):
        row["cd_l2_x10000"] = 10 * row["cd_l2"]
    report.notes.append(f"Targets have {dataset.settings.shape_points} points.")


PROTOCOLS = {
    "ten_thousandths": Protocol(_add_rescaled_chamfer),
    "paired": Protocol(),
    "difficulties": Protocol(_add_difficulty_scores),
    "tracks": Protocol(_add_track_scores, requires_outputs=True),
}
