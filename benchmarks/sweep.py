"""Every public function and command on edge-case inputs, against its fastest baseline or lower
bound.

Needs the baselines that docs/speed.md lists. A ratio above 1 means that ours is faster.
"""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cyclopts
import fpsample
import h5py
import laspy
import numpy as np
import plyfile
import pypcd4
import scipy.optimize
import scipy.spatial
import torch
import torch_cluster
import torch_geometric.nn as pyg
import torch_geometric.transforms as pyg_transforms
from common import (
    Job,
    compare_speed,
    make_batch,
    make_clouds,
    make_layer_step,
    measure_seconds,
    report_speedup,
    run_python,
)
from kernels import Clouds, make_per_cloud_jobs, make_tree_baselines
from torch_geometric.data import Data
from torch_geometric.utils import to_dense_batch

from lndm_pyg import Completer, metrics, nn, ops, transforms
from lndm_pyg.datasets import write_furniture
from lndm_pyg.io import read_cloud, write_cloud

app = cyclopts.App()
ROOT = Path(__file__).parents[1]


def make_inputs(seed: int) -> dict[str, Clouds]:
    rng = np.random.default_rng(seed)
    return {
        "1 x 30": make_clouds([30], seed=seed),
        "1 x 200": make_clouds([200], seed=seed),
        "256 x 30": make_clouds([30] * 256, seed=seed),
        "1 x 3000": make_clouds([3000], seed=seed),
        "256 ragged": make_clouds(np.geomspace(30, 3000, 256).astype(int).tolist(), seed=seed),
        "1 x 1e6": make_clouds([1_000_000], seed=seed),
        "flat": [cloud * np.float32([1, 1, 0]) for cloud in make_clouds([3000] * 8, seed=seed)],
        "duplicates": [rng.permutation(cloud.repeat(50, 0)) for cloud in make_clouds([60] * 8)],
        "64-D": list(rng.standard_normal((8, 1000, 64), np.float32)),
    }


def make_search_baselines(
    k: int, searched: Clouds, queries: Clouds, r: float | None = None
) -> dict[str, Job]:
    """In many dimensions a distance matrix is faster than the trees."""
    baselines = make_tree_baselines(k, searched, queries, r)
    if len(searched[0]) > 100_000:  # The others, slower at every size, would take minutes.
        return {name: job for name, job in baselines.items() if name in ("pykdtree", "flannrust")}
    if searched[0].shape[1] > 3:
        x, y = (torch.from_numpy(np.stack(clouds)) for clouds in (searched, queries))
        baselines["cdist"] = lambda: torch.cdist(y, x).topk(k, largest=False)
    return baselines


@app.command
def time_searches() -> None:
    others = make_inputs(1)
    for name, clouds in make_inputs(0).items():
        (x, batch), (y, batch_y) = make_batch(clouds), make_batch(others[name])
        if len(clouds) == 1:
            batch = batch_y = None
        ratio = min(0.25, 2000 / len(clouds[0]))
        counts = [int(np.ceil(ratio * len(cloud))) for cloud in clouds]
        baselines = {"torch-cluster": partial(torch_cluster.fps, x, batch, ratio)}
        baselines |= make_per_cloud_jobs("fpsample", fpsample.fps_sampling, clouds, counts)
        if x.size(1) == 3 and min(map(len, clouds)) >= 1000:
            height = 9 if len(x) > 100_000 else 5
            bucket = partial(fpsample.bucket_fps_kdline_sampling, h=height)
            baselines = make_per_cloud_jobs("fpsample, bucket", bucket, clouds, counts)
        compare_speed(f"fps, {name}", partial(ops.fps, x, batch, ratio), baselines, 1)

        both = partial(make_search_baselines, 1, clouds + others[name], others[name] + clouds)
        r = (
            float(np.median(scipy.spatial.KDTree(clouds[-1]).query(clouds[-1][:99], [16])[0]))
            or 0.01
        )
        pair = x, y, batch, batch_y
        jobs: dict[str, tuple[Job, Callable[[], dict[str, Job]]]] = {
            "knn": (
                partial(ops.knn, x, y, 8, batch, batch_y),
                partial(make_search_baselines, 8, clouds, others[name]),
            ),
            "radius": (
                partial(ops.radius, x, y, r, batch, batch_y),
                partial(make_search_baselines, 32, clouds, others[name], r),
            ),
            "knn_graph": (
                partial(ops.knn_graph, x, 8, batch),
                partial(make_search_baselines, 9, clouds, clouds),
            ),
            "nearest": (
                partial(ops.nearest, *pair),
                partial(make_search_baselines, 1, others[name], clouds),
            ),
            "chamfer_distance": (partial(metrics.chamfer_distance, *pair), both),
            "f_score": (partial(metrics.f_score, *pair), both),
        }
        for function, (ours, make_baselines) in jobs.items():
            compare_speed(f"{function}, {name}", ours, make_baselines(), 1, budget=0.1)

    for size in (30, 1000):
        a, b = make_clouds([size] * 2)

        def match_with_scipy(a: np.ndarray = a, b: np.ndarray = b) -> float:
            cost = scipy.spatial.distance.cdist(a, b)
            return cost[scipy.optimize.linear_sum_assignment(cost)].mean()

        ours = partial(metrics.earth_movers_distance, torch.from_numpy(a), torch.from_numpy(b))
        compare_speed(f"earth_movers_distance, 1 x {size}", ours, {"SciPy": match_with_scipy}, 1)


class _SetAbstraction(torch.nn.Module):
    """What PyG's users write in place of LNDFBlock."""

    def __init__(self) -> None:
        super().__init__()
        self.conv = pyg.PointNetConv(pyg.MLP([35, 32, 32], norm=None), add_self_loops=False)
        self.norm = torch.nn.BatchNorm1d(32)

    def forward(self, x: torch.Tensor, pos: torch.Tensor, batch: torch.Tensor) -> torch.Tensor:
        indices = torch_cluster.fps(pos, batch, 0.25)
        edges = torch_cluster.knn(pos, pos[indices], 16, batch, batch[indices]).flip(0)
        return self.norm(self.conv((x, None), (pos, pos[indices]), edges)).relu()


@app.command
def time_layers() -> None:
    """Forward and backward, with 32 channels and 16 neighbors."""
    for name, clouds in make_inputs(0).items():
        if name == "64-D":
            continue
        if name == "1 x 1e6":  # The baselines would need 20 GB.
            name, clouds = "1 x 1e5", [clouds[0][:100_000]]
        pos, batch = make_batch(clouds)
        x, edges = torch.randn(len(pos), 32, requires_grad=True), ops.knn_graph(pos, 16, batch)
        conv = pyg.PointNetConv(pyg.MLP([35, 32, 32], norm=None), add_self_loops=False)
        baselines = {"PointNetConv": make_layer_step(conv, x, pos, edges)}
        compare_speed(
            f"LNDFL, {name}", make_layer_step(nn.LNDFL(32, 32), x, pos, edges), baselines, 1
        )

        block = nn.LNDFBlock(32, 32, k=16)
        ours = make_layer_step(lambda *args, block=block: block(*args)[0], x, pos, batch)
        baselines = {
            "torch-cluster and PointNetConv": make_layer_step(_SetAbstraction(), x, pos, batch)
        }
        if len(clouds[0]) <= 3000:
            compare_speed(f"LNDFBlock, {name}", ours, baselines, 1)

        mode = {"mode": "proj", "mode_kwargs": {"in_channels": 32, "out_channels": 32}}
        baselines = {
            "MultiAggregation": make_layer_step(
                pyg.MultiAggregation(["max", "mean"], **mode), x, batch
            )
        }
        compare_speed(
            f"DynamicFusion, {name}", make_layer_step(nn.DynamicFusion(32), x, batch), baselines, 1
        )

        if len(clouds[0]) <= 3000:  # Attention is for sampled centers.
            indices = ops.fps(pos, batch, 0.125)
            args = x[indices].detach().requires_grad_(), batch[indices]
            encoder = torch.nn.TransformerEncoderLayer(32, 1, 32, dropout=0, batch_first=True)

            def run_padded(x: torch.Tensor, batch: torch.Tensor, encoder: Any = encoder) -> Any:
                dense, valid_mask = to_dense_batch(x, batch)
                return encoder(dense, src_key_padding_mask=~valid_mask)[valid_mask]

            ours = make_layer_step(nn.BiasedAttention(32), *args)
            baselines = make_layer_step(run_padded, *args)
            compare_speed(
                f"BiasedAttention, {name}", ours, {"TransformerEncoderLayer": baselines}, 1
            )


@app.command
def time_files() -> None:
    """Reading and writing against each format's own library, a lower bound that validates less."""
    readers: dict[str, Callable[[Path], Any]] = {
        "ply": lambda path: np.stack([plyfile.PlyData.read(path)["vertex"][c] for c in "xyz"], 1),
        "pcd": lambda path: pypcd4.PointCloud.from_path(path).numpy(),
        "las": lambda path: laspy.read(path).xyz,
        "laz": lambda path: laspy.read(path).xyz,
        "npy": np.load,
        "h5": lambda path: h5py.File(path)["pos"][()],
        "xyz": np.loadtxt,
        "csv": partial(np.loadtxt, delimiter=",", skiprows=1),
    }
    with tempfile.TemporaryDirectory() as directory:
        for size in (30, 100_000, 1_000_000):
            (pos,) = make_clouds([size])
            for suffix, reader in readers.items():
                path = Path(directory, f"{size}.{suffix}")
                writing = measure_seconds(partial(write_cloud, path, pos), 0.05, warm=size == 30)
                reference_seconds = {
                    "library": lambda r=reader, p=path: np.asarray(r(p), np.float64)
                }
                name = f"read_cloud, {size} points of {suffix} (writing {1000 * writing:.2f} ms)"
                compare_speed(name, partial(read_cloud, path), reference_seconds, 0.5, budget=0.05)


@app.command
def time_growth() -> None:
    """What has no baseline: the time for ten times the points, where n log n is about 12 times."""
    completer = Completer(ROOT / "weights/academic.safetensors", "cpu")
    all_augmentations = transforms.AugmentSettings(
        **dict.fromkeys(transforms.AugmentSettings.model_fields, 1.0) | {"whole": 0.0}
    )

    def make_transform_job(
        transform: pyg_transforms.BaseTransform,
    ) -> Callable[[torch.Tensor], Any]:
        return lambda pos: transform(Data(pos=pos, target=pos))

    def generate_points(pos: torch.Tensor) -> Any:
        return completer(pos[:2000], num_points=len(pos))

    block = nn.LNDFBlock(0, 32)
    jobs: dict[str, Callable[[torch.Tensor], Any]] = {
        "Crop": make_transform_job(transforms.Crop()),
        "Augment": make_transform_job(transforms.Augment(all_augmentations)),
        "NormalizeScan": make_transform_job(transforms.NormalizeScan()),
        "VirtualScan": make_transform_job(transforms.VirtualScan()),
        "LNDFBlock": lambda pos: block(None, pos),
        "fidelity": lambda pos: metrics.fidelity(pos[::2], pos),
        "consistency": lambda pos: metrics.consistency([[pos[::2], pos[1::2]]]),
        "complete, by points read": completer,
        "complete, by generated points": generate_points,
    }
    clouds = [torch.from_numpy(cloud) for cloud in make_clouds([30, 100_000, 1_000_000])]
    for name, job in jobs.items():
        tiny, small, large = (
            measure_seconds(partial(job, pos), 0.1, len(pos) < 1e6) for pos in clouds
        )
        text = f"{name}: 30 points {1000 * tiny:.2f} ms, 1e5 {1000 * small:.0f}, "
        report_speedup(f"{text}1e6 {1000 * large:.0f}", large / small, at_most=15)


@app.command
def time_commands() -> None:
    """Whole processes, against one that only imports torch and PyG."""
    reference_seconds = measure_seconds(
        lambda: run_python("-c", "import torch, torch_geometric"), 3
    )
    print(f"importing torch and PyG: {reference_seconds:.2f} s")
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ.update(LNDM_CACHE="cache", NUMBA_CACHE_DIR=f"{directory}/kernels")
        write_furniture("shapes", 64)
        write_cloud("scan.ply", make_clouds([3000])[0])
        layer = "import torch; from lndm_pyg import nn; nn.LNDFBlock(0, 8)(None, torch.rand(99, 3))"
        lndm = "-m lndm_pyg"
        jobs = {
            "lndm complete, first call": f"{lndm} complete scan.ply -o out.ply",
            "lndm complete": f"{lndm} complete scan.ply -o out.ply",
            "one layer call": ["-c", layer],
            "lndm --help": f"{lndm} --help",
            "lndm info": f"{lndm} info",
            "lndm show, PNG": f"{lndm} show out.ply -o out.png",
            "lndm show, page": f"{lndm} show out.ply -o out.html",
            "lndm demo": f"{lndm} demo",
            "prepare_folder.py, 64 meshes": [ROOT / "datasets/prepare_folder.py", "shapes"],
            "lndm train, 1 epoch, first call": f"{lndm} train folder --data shapes --epochs 1",
            "train/folder.py, 1 epoch": [ROOT / "train/folder.py", "shapes", "run", "epochs=1"],
            "lndm eval": f"{lndm} eval folder --data shapes",
        }
        for name, job in jobs.items():
            start = time.perf_counter()
            run_python(*(job.split() if isinstance(job, str) else job))
            elapsed = time.perf_counter() - start
            print(
                f"{elapsed / reference_seconds:7.2f}x the imports: {name}, {elapsed:.2f} s",
                flush=True,
            )
        os.chdir(ROOT)


@app.default
def main() -> None:
    print(f"{torch.get_num_threads()} thread(s)")
    for part in (time_searches, time_layers, time_files, time_growth, time_commands):
        part()


if __name__ == "__main__":
    app()
