"""Score weights with default settings on scans as users bring them. docs/model-card.md has the
results.

Every group is test data. The threshold is 2% of the diagonal of the true shape's bounding box.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from common import measure_seconds
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch_geometric.data import Data

from lndm_pyg import Completer
from lndm_pyg.cli import run_script
from lndm_pyg.datasets import PCN, Pretraining, SeededDataset
from lndm_pyg.geometry import Box, compute_diagonal, compute_distances, get_z_up_rotation
from lndm_pyg.metrics import UNSEEN_THRESHOLD, chamfer_distance, unseen_f_score
from lndm_pyg.ops import fps
from lndm_pyg.transforms import VirtualScan
from lndm_pyg.viz import Panel, save_png

REPEAT_DISTANCE = 0.005
CHAMFER_POINTS = 16_384


class Case(NamedTuple):
    name: str
    scan: Tensor
    target: Tensor  # With z up.
    rotation: np.ndarray = np.eye(3)  # Applied to the scan for completion, and then undone.
    boxes: Any = None


def iterate_real_scans(directory: Path) -> Iterator[Case]:
    for path in sorted(directory.glob("*.npz")):
        arrays = np.load(path)
        scan, target = (torch.from_numpy(arrays[key]) for key in ("partial", "complete"))
        yield Case(path.stem, scan / compute_diagonal(target), target / compute_diagonal(target))


def iterate_samples(dataset: Any, rotate: bool) -> Iterator[Case]:
    to_z_up = torch.from_numpy(get_z_up_rotation(dataset.settings.up)).float()
    for index in range(len(dataset)):
        sample = SeededDataset(dataset)[index, index]
        rotation = Rotation.random(random_state=index).as_matrix() if rotate else np.eye(3)
        yield Case(dataset.get_name(index), sample.pos @ to_z_up, sample.target @ to_z_up, rotation)


def iterate_ideal_scans(dataset: Pretraining) -> Iterator[Case]:
    for index, case in enumerate(iterate_samples(dataset, rotate=True)):
        torch.manual_seed(index)
        yield case._replace(scan=VirtualScan(4096)(Data(pos=case.target)).pos)


def iterate_boxed_cars(pcn: Path) -> Iterator[Case]:
    """PCN's cars in their true boxes, with as few points as a LiDAR gives."""
    for case in iterate_samples(PCN(pcn, "test", categories=["car"]), rotate=False):
        low, high = case.target.aminmax(dim=0)
        size = 1.02 * (high - low).numpy()
        box = Box.upright((low + high).numpy() / 2, size[[1, 0, 2]], np.pi / 2)
        for count in (2048, 256, 32):
            torch.manual_seed(count)
            yield case._replace(scan=case.scan[torch.randperm(len(case.scan))[:count]], boxes=[box])


def iterate_whole_shapes(dataset: Any) -> Iterator[Case]:
    for index, case in enumerate(iterate_samples(dataset, rotate=True)):
        torch.manual_seed(index)
        count = (2048, 8192)[index % 2]
        yield case._replace(scan=case.target[torch.randperm(len(case.target))[:count]])


def complete_case(completer: Completer, case: Case) -> tuple[Tensor, Tensor | None]:
    """Return the generated points, and their confidences if the weights predict them."""
    rotation = torch.from_numpy(case.rotation).float()
    result = completer(Data(pos=case.scan @ rotation), boxes=case.boxes)
    confidence = result.confidence[result.generated] if "confidence" in result else None
    return result.pos[result.generated] @ rotation.T, confidence


def score_case(case: Case, generated: Tensor, confidence: Tensor | None) -> dict[str, float]:
    diagonal = compute_diagonal(case.target)
    is_correct = compute_distances(generated, case.target) <= UNSEEN_THRESHOLD * diagonal
    clouds = torch.cat([case.scan, generated]), case.target
    clouds = [cloud[fps(cloud, count=CHAMFER_POINTS, random_start=False)] for cloud in clouds]
    scores = {
        "unseen F": unseen_f_score(generated, case.target, scan=case.scan),
        "CD-L1": 1000 * chamfer_distance(*clouds, squared=False),
        "new points": len(generated),
        "false points %": 100 * (~is_correct).sum() / len(case.scan),
    }
    if len(generated) >= 5:
        is_repeat = compute_distances(generated, case.scan) <= REPEAT_DISTANCE * diagonal
        scores["repeats %"] = 100 * is_repeat.float().mean()
        if confidence is not None:
            gaps = (confidence - is_correct.float())[confidence.argsort()].tensor_split(5)
            scores["calibration error"] = np.mean([part.mean().abs() for part in gaps])
    return {key: float(value) for key, value in scores.items()}


def save_renders(path: Path, results: list[tuple[Case, Tensor]]) -> None:
    """Render each scan, its completion from two sides, and its true shape."""
    rows = []
    for case, generated in results[:: -(-len(results) // 8)]:
        clouds, flip = (case.scan.numpy(), generated.numpy()), np.array([-1, -1, 1])
        rows.append(
            [
                Panel(case.name[:30], clouds[0]),
                Panel("completed", *clouds),
                Panel("completed, from behind", *(cloud * flip for cloud in clouds)),
                Panel("true shape", target_points=case.target.numpy()),
            ]
        )
    save_png(path, rows, shared_camera=False)


def main(
    pcn: Path,
    /,
    *,
    real: Path | None = None,
    shapes: Path | None = None,
    weights: Path | None = None,
    picture: Path | None = None,
) -> None:
    """Print a row of mean scores per group.

    Args:
        pcn: A PCN directory.
        real: A directory of NPZ files with the arrays partial and complete.
        shapes: The pretraining directory, for its YCB objects.
        weights: Default: the shipped weights.
        picture: Render the first group to this PNG, and the others next to it.
    """
    completer, pairs = Completer(weights, "cpu"), PCN(pcn, "test")
    groups = {"real": iterate_real_scans(real)} if real else {}
    if shapes:
        ycb = Pretraining(shapes, "test", shape_points=CHAMFER_POINTS)
        groups |= {
            "ycb-ideal": iterate_ideal_scans(ycb),
            "ycb-sensor": iterate_samples(ycb, rotate=True),
            "ycb-whole": iterate_whole_shapes(ycb),
        }
    groups |= {
        "pcn-rotated": iterate_samples(pairs, rotate=True),
        "pcn-cars-boxed": iterate_boxed_cars(pcn),
        "pcn-whole": iterate_whole_shapes(pairs),
    }
    for index, (name, cases) in enumerate(groups.items()):
        results = [(case, *complete_case(completer, case)) for case in cases]
        rows = [score_case(*result) for result in results]
        keys = dict.fromkeys(key for row in rows for key in row)
        means = (f"{key} {np.mean([row[key] for row in rows if key in row]):.3f}" for key in keys)
        print(f"{name} ({len(rows)}): {', '.join(means)}", flush=True)
        if name == "real":
            for (case, *_), row in zip(results, rows, strict=True):
                print(f"  {case.name}: unseen F {row['unseen F']:.3f}")
        if picture:
            path = picture.with_stem(f"{picture.stem}-{name}") if index else picture
            save_renders(path, [result[:2] for result in results])
        if index == 0:
            largest = max((result[0].scan for result in results), key=len)
            seconds = measure_seconds(lambda largest=largest: completer(Data(pos=largest)), 1)
            print(f"  {len(largest)} points: {seconds:.3f} s, {torch.get_num_threads()} thread(s)")


if __name__ == "__main__":
    run_script(main)
