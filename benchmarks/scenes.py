"""Depth frames of objects on a table, with and without masks, and growth with a scan's size."""

import time
from pathlib import Path
from typing import NamedTuple

import cyclopts
import numpy as np
import torch
from common import read_memory_megabytes, run_python
from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric.data import Data

from lndm_pyg import Completer
from lndm_pyg.datasets import Pretraining
from lndm_pyg.geometry import (
    compute_diagonal,
    compute_distances,
    get_z_up_rotation,
    make_z_rotation,
    rasterize_triangles,
)
from lndm_pyg.io import read_depth_image
from lndm_pyg.metrics import UNSEEN_THRESHOLD, unseen_f_score
from lndm_pyg.ops import nearest
from lndm_pyg.viz import Panel, save_png

app = cyclopts.App()
FOCAL_LENGTH, HEIGHT, WIDTH = 540, 480, 640
BASKET_INTRINSICS = 542.063, 545.404, 306.984, 233.994
BASKET_ROTATION = [
    [0.927283, -0.365631, 0.080387],
    [-0.105127, -0.460407, -0.881463],
    [0.359301, 0.808914, -0.465365],
]
BASKET_TRANSLATION = 0.135901, -0.103518, 0.662028


class DepthFrame(NamedTuple):
    pos: Tensor  # [N, 3], in the camera's frame.
    instance_ids: Tensor  # [N]
    targets: list[Tensor]


def simulate_frame(dataset: Pretraining, seed: int) -> DepthFrame:
    """Place three objects on a table before a wall, with noise and flying pixels."""
    from scipy.ndimage import gaussian_filter, maximum_filter, minimum_filter

    rng, to_z_up = np.random.default_rng(seed), get_z_up_rotation(dataset.settings.up)
    elevation, distance = rng.uniform(0.45, 0.9), rng.uniform(0.8, 1.1)
    sine, cosine = np.sin(elevation), np.cos(elevation)
    axes = np.array([[1, 0, 0], [0, -sine, -cosine], [0, cosine, -sine]])
    eye = distance * np.array([0, -cosine, sine])
    table = np.array(
        [
            [-1.5, -0.5, 0],
            [1.5, -0.5, 0],
            [1.5, 0.7, 0],
            [-1.5, 0.7, 0],
            [1.5, 0.7, 1],
            [-1.5, 0.7, 1],
        ]
    )
    meshes, targets = [table[[[0, 1, 2], [0, 2, 3], [3, 2, 4], [3, 4, 5]]]], []
    for x, index in zip((-0.27, 0, 0.27), rng.choice(len(dataset), 3, replace=False), strict=True):
        matrix = to_z_up @ make_z_rotation(rng.uniform(0, 7)) * rng.uniform(0.18, 0.26)
        target, corners = (dataset.cache.read_cloud(index, part) @ matrix for part in (0, 4))
        shift = [x, rng.uniform(-0.12, 0.12), -corners[:, 2].min()]
        meshes.append((corners + shift).reshape(-1, 3, 3))
        targets.append(torch.from_numpy((target + shift - eye) @ axes.T).float())
    images = np.full((len(meshes), HEIGHT, WIDTH), 1e-3, np.float32)
    for image, triangles in zip(images, meshes, strict=True):
        x, y, z = np.moveaxis((triangles - eye) @ axes.T, 2, 0)
        rasterize_triangles(
            np.stack(
                [FOCAL_LENGTH * y / z + HEIGHT / 2, FOCAL_LENGTH * x / z + WIDTH / 2, 1 / z], 2
            ),
            image,
        )
    depth, instance_ids = 1 / images.max(0), images.argmax(0) - 1
    near, far = minimum_filter(depth, 3), maximum_filter(depth, 3)
    is_flying = (far - near > 0.02) & (far < 5) & (rng.random(depth.shape) < 0.5)
    depth = np.where(is_flying, near + rng.random(depth.shape) * (far - near), depth)
    noise = 0.0008 * rng.normal(size=depth.shape) + 0.012 * gaussian_filter(
        rng.normal(size=depth.shape), 3
    )
    rows, columns = np.nonzero(depth < 5)
    z = (depth + noise * depth**2)[rows, columns].round(3)
    pos = np.stack(
        [(columns - WIDTH / 2) / FOCAL_LENGTH * z, (rows - HEIGHT / 2) / FOCAL_LENGTH * z, z], 1
    )
    return DepthFrame(
        torch.from_numpy(pos).float(), torch.from_numpy(instance_ids[rows, columns]), targets
    )


def read_basket_frame(directory: Path) -> DepthFrame:
    """The mask is the pixels above the table that are near the true shape."""
    pos = torch.from_numpy(
        read_depth_image(directory / "scenes/basket_depth.png", BASKET_INTRINSICS).pos
    ).float()
    target = torch.from_numpy(np.load(directory / "pairs/basket.npz")["complete"])
    rotation, translation = torch.tensor(BASKET_ROTATION), torch.tensor(BASKET_TRANSLATION)
    heights, diagonal = (
        (pos - translation) @ rotation[:, 2] - target[:, 2].min(),
        compute_diagonal(target),
    )
    target = target @ rotation.T + translation
    is_object = (compute_distances(pos, target) < 0.08 * diagonal) & (heights > 0.02 * diagonal)
    return DepthFrame(pos, is_object.long() - 1, [target])


def score_frame(
    completer: Completer, frame: DepthFrame, has_mask: bool
) -> tuple[list[float], Panel]:
    """Return the mean unseen F-score, the fractions of new points on an object, and the seconds."""
    scan = Data(
        pos=frame.pos,
        sensor_position=torch.zeros(1, 3),
        instance_id=frame.instance_ids if has_mask else None,
    )
    start = time.perf_counter()
    generated = completer(scan, mode="scene" if has_mask else "auto").pos[len(frame.pos) :]
    seconds, targets = time.perf_counter() - start, torch.cat(frame.targets)
    owners = nearest(generated, targets) // len(frame.targets[0])
    distances = compute_distances(generated, targets)
    relative_distances = distances / torch.stack(list(map(compute_diagonal, frame.targets)))[owners]
    scores = [
        float(
            unseen_f_score(
                generated[owners == index], target, scan=frame.pos[frame.instance_ids == index]
            )
        )
        for index, target in enumerate(frame.targets)
    ]
    fractions = (
        float((relative_distances <= limit).sum() / max(len(generated), 1))
        for limit in (UNSEEN_THRESHOLD, 0.05)
    )
    panel = Panel(
        "with a mask" if has_mask else "raw", frame.pos[::7].numpy(), generated.numpy(), "-y"
    )
    return [np.mean(scores), *fractions, seconds], panel


@app.default
def main(
    shapes: Path,
    /,
    *,
    real: Path | None = None,
    weights: Path | None = None,
    split: str = "test",
    frame_count: int = 16,
    picture: Path | None = None,
) -> None:
    """Score simulated frames of YCB objects, and the real frame of a basket.

    Args:
        shapes: The pretraining directory.
        real: A directory with scenes/basket_depth.png and pairs/basket.npz.
        split: Use val to choose settings.
    """
    completer = Completer(weights, "cpu")
    dataset = Pretraining(shapes, split, shape_points=16_384, views=1)
    groups, rows = {"simulated": [simulate_frame(dataset, seed) for seed in range(frame_count)]}, []
    if real:
        groups["basket"] = [read_basket_frame(real)]
    for name, frames in groups.items():
        for has_mask in (False, True):
            scores, panels = zip(
                *(score_frame(completer, frame, has_mask) for frame in frames), strict=True
            )
            text = "unseen F {:.3f}; within 2% of an object {:.3f}, within 5% {:.3f}; {:.2f} s"
            print(f"{name}, {panels[0].title}:", text.format(*np.mean(scores, axis=0)), flush=True)
            rows.append(panels[:4])
    if picture:
        save_png(picture, rows, False)


@app.command(show=False)
def print_cost(kind: str, count: int, weights: Path | None = None) -> None:
    completer, torus = Completer(weights, "cpu"), torch.rand(2, count).mul_(2 * torch.pi)
    ring = 1 + 0.5 * torus[1].cos()
    pos = torch.stack([ring * torus[0].cos(), ring * torus[0].sin(), 0.5 * torus[1].sin()], 1)
    if kind == "scene":
        pos[::2], pos[1::2, 2] = (
            (torch.rand(count // 2, 3) - 0.5) * torch.tensor([12, 12, 0]),
            pos[1::2, 2] + 0.5,
        )
    pos = pos[(pos - 1.5 * normalize(torch.tensor([[1, 0, 0.4]]))).norm(dim=1) > 0.4]
    job = completer.complete_mesh if kind == "mesh" else completer
    job(pos[::20])
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = read_memory_megabytes("VmRSS"), time.perf_counter()
    job(Data(pos=pos))
    print(
        f"{time.perf_counter() - start:.1f} s, {read_memory_megabytes('VmHWM') - before:.0f} MB",
        end="",
    )


@app.command
def growth(weights: Path | None = None) -> None:
    """Print the time and the added memory for 1 and 10 million points."""
    for kind in ("holes", "mesh", "scene"):
        costs = (
            run_python(__file__, "print-cost", kind, count, *[weights] * bool(weights), threads=1)
            for count in (10**6, 10**7)
        )
        print(f"{kind}:", "; ".join(costs), flush=True)


if __name__ == "__main__":
    app()
