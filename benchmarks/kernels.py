"""The CPU kernels and LNDFL against their baselines. docs/speed.md says how to install those."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cyclopts
import flannrust
import fpsample
import numpy as np
import pykdtree.kdtree
import scipy.spatial
import torch
import torch_geometric
from common import (
    Job,
    compare_speed,
    make_batch,
    make_clouds,
    make_layer_step,
    read_memory_megabytes,
    report_speedup,
    run_python,
)
from torch_geometric.nn import EdgeConv, PointNetConv

from lndm_pyg.metrics import chamfer_distance
from lndm_pyg.nn import LNDFL
from lndm_pyg.ops import fps, knn, knn_graph, patch_pyg, radius

# No published build of torch-cluster supports the torch versions that torch-quickfps requires.
if HAS_CLUSTER := find_spec("torch_cluster") is not None:
    import torch_cluster
if HAS_QUICKFPS := find_spec("torch_quickfps") is not None:
    import torch_quickfps

app = cyclopts.App()
Clouds = list[np.ndarray]


def make_inputs(clouds: int, size: int, meshes: Path | None, seed: int = 0) -> dict[str, Clouds]:
    rng = np.random.default_rng(seed)
    distributions = {
        "noise": list(rng.random((clouds, size, 3), np.float32)),
        "shapes": make_clouds([size] * clouds, meshes, seed),
    }
    if clouds > 1:
        distributions["ragged"] = make_clouds(
            np.linspace(size / 2, 1.5 * size, clouds).astype(int).tolist(), meshes, seed
        )
    return distributions


def make_per_cloud_jobs(name: str, work: Callable[..., Any], *columns: Any) -> dict[str, Job]:
    """A baseline without batches loops over the clouds, in as many threads as we use."""
    jobs = {name: lambda: list(map(work, *columns))}
    if torch.get_num_threads() > 1:
        pool = ThreadPoolExecutor(torch.get_num_threads())
        jobs[f"{name} (pool)"] = lambda: list(pool.map(work, *columns))
    return jobs


def make_tree_baselines(
    k: int, searched: Clouds, queries: Clouds, r: float | None = None
) -> dict[str, Job]:
    """Find the ``k`` nearest points or, with ``r``, at most ``k`` points within that radius."""
    threads = torch.get_num_threads()

    def search_with_scipy(x: np.ndarray, y: np.ndarray) -> Any:
        tree = scipy.spatial.KDTree(x, balanced_tree=False, compact_nodes=False)
        return tree.query(y, k, distance_upper_bound=r or np.inf, workers=threads)

    searches = {
        "pykdtree": lambda x, y: pykdtree.kdtree.KDTree(x).query(y, k, distance_upper_bound=r),
        # Its radius is squared.
        "flannrust": lambda x, y: flannrust.KDTree(x).query(y, k, r and r * r, workers=threads),
        "SciPy": search_with_scipy,
    }
    if r is not None:
        searches["flannrust, unsorted"] = lambda x, y: flannrust.KDTree(x).query_radius(
            y, r * r, sorted=False, workers=threads
        )
    jobs: dict[str, Job] = {}
    for name, search in searches.items():
        jobs |= make_per_cloud_jobs(name, search, searched, queries)
    if HAS_CLUSTER:
        (x, batch_x), (y, batch_y) = make_batch(searched), make_batch(queries)
        jobs["torch-cluster"] = (
            partial(torch_cluster.knn, x, y, k, batch_x, batch_y, num_workers=threads)
            if r is None
            else partial(torch_cluster.radius, x, y, r, batch_x, batch_y, k, threads)
        )
    return jobs


def time_fps(name: str, clouds: Clouds, ratio: float) -> None:
    pos, batch = make_batch(clouds)
    counts = [round(ratio * len(cloud)) for cloud in clouds]
    baselines = make_per_cloud_jobs("fpsample", fpsample.fps_sampling, clouds, counts)
    if HAS_CLUSTER:
        baselines["torch-cluster"] = partial(torch_cluster.fps, pos, batch, ratio)
    for height in (3, 5, 7, 9):
        if HAS_QUICKFPS:
            sample = partial(torch_quickfps.sample_idx, h=height)
            tensors = [torch.from_numpy(cloud[None]) for cloud in clouds]
            baselines |= make_per_cloud_jobs(f"torch-quickfps {height}", sample, tensors, counts)
        baselines |= make_per_cloud_jobs(
            f"bucket {height}",
            partial(fpsample.bucket_fps_kdline_sampling, h=height),
            clouds,
            counts,
        )
    compare_speed(f"FPS {name}", lambda: fps(pos, batch, ratio), baselines, 2)


def time_knn(name: str, clouds: Clouds, ratio: float, k: int) -> None:
    queries = [cloud[: round(ratio * len(cloud))] for cloud in clouds]
    (x, batch_x), (y, batch_y) = make_batch(clouds), make_batch(queries)
    compare_speed(
        f"kNN k={k} {name}",
        lambda: knn(x, y, k, batch_x, batch_y),
        make_tree_baselines(k, clouds, queries),
        3.5,
    )


def time_radius(name: str, clouds: Clouds, ratio: float, mean_count: int) -> None:
    """The radius holds about ``mean_count`` points, of which at most 32 are returned."""
    queries = [cloud[: round(ratio * len(cloud))] for cloud in clouds]
    r = float(np.median(scipy.spatial.KDTree(clouds[0]).query(queries[0], [mean_count])[0]))
    (x, batch_x), (y, batch_y) = make_batch(clouds), make_batch(queries)
    compare_speed(
        f"radius of {mean_count} points {name}",
        lambda: radius(x, y, r, batch_x, batch_y),
        make_tree_baselines(32, clouds, queries, r),
        3,
    )


def time_pyg_step() -> None:
    """A training step of the PointNet++ example, with and without ``patch_pyg``."""
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    model = import_module("pyg_segmentation").PointNet2()
    step = make_layer_step(model, *make_batch(make_clouds([2048] * 12)))

    def run_patched() -> None:
        with patch_pyg():
            step()

    compare_speed("PointNet++ step on PyG", run_patched, {"torch-cluster": step}, 1, budget=3)


def time_chamfer(name: str, first: Clouds, second: Clouds) -> None:
    (x, batch_x), (y, batch_y) = make_batch(first), make_batch(second)
    baselines = make_tree_baselines(1, first + second, second + first)
    compare_speed(f"Chamfer {name}", lambda: chamfer_distance(x, y, batch_x, batch_y), baselines, 3)


def make_layer_steps(clouds: Clouds) -> dict[str, Job]:
    """The baselines have one linear map and max pooling, their cheapest form."""
    pos, batch = make_batch(clouds)
    x, edges = torch.randn(len(pos), 64, requires_grad=True), knn_graph(pos, 32, batch)
    return {
        "LNDFL": make_layer_step(LNDFL(64, 64), x, pos, edges),
        "PointNetConv": make_layer_step(
            PointNetConv(torch.nn.Linear(67, 64), add_self_loops=False), x, pos, edges
        ),
        "EdgeConv": make_layer_step(EdgeConv(torch.nn.Linear(128, 64)), x, edges),
    }


@app.command(show=False)
def print_peak_memory(layer: str) -> None:
    make_layer_steps(make_clouds([64]))[layer]()
    step = make_layer_steps(make_clouds([2048] * 24))[layer]
    before = read_memory_megabytes("VmRSS")
    step()
    print(read_memory_megabytes("VmHWM") - before)


@app.command(show=False)
def run_timings(only: str, meshes: Path | None = None) -> None:
    print(f"\n{torch.get_num_threads()} thread(s)")
    if "pyg" in only and getattr(torch_geometric.typing, "WITH_TORCH_CLUSTER", False):
        time_pyg_step()
    for clouds, size, sample_count in ((24, 2048, 512), (4, 16_384, 2048), (1, 200_000, 2048)):
        others = make_inputs(clouds, size, meshes, seed=1)
        for distribution, first in make_inputs(clouds, size, meshes).items():
            name = f"{clouds} x {size} {distribution}"
            if "fps" in only:
                time_fps(name, first, sample_count / size)
            if "knn" in only and clouds > 1:
                for k in (3, 12, 32):
                    time_knn(name, first, sample_count / size, k)
            if "radius" in only and clouds > 1:
                for mean_count in (8, 32, 256):
                    time_radius(name, first, sample_count / size, mean_count)
            if "chamfer" in only and clouds > 1:
                time_chamfer(name, first, others[distribution])
                if distribution == "shapes":
                    rng = np.random.default_rng(0)
                    near = [
                        rng.permutation(cloud + rng.normal(0, 0.01, cloud.shape)).astype(np.float32)
                        for cloud in first
                    ]
                    time_chamfer(f"{name}, close", first, near)
                    time_chamfer(
                        f"{name}, far apart", first, [cloud + 3 for cloud in others[distribution]]
                    )
                    time_chamfer(
                        f"{name}, collapsed", first, [cloud / 20 for cloud in others["noise"]]
                    )
            if "layer" in only and size == 2048:
                steps = make_layer_steps(first)
                compare_speed(
                    f"LNDFL forward and backward {name}", steps.pop("LNDFL"), steps, 10, budget=1.5
                )


@app.default
def main(meshes: Path | None = None, only: str = "fps,knn,radius,chamfer,layer,pyg") -> None:
    """MESHES is a directory of real meshes, such as ModelNet10.

    Without it, shapes are generated.
    """
    for threads in (1, 2):
        run_python(
            __file__,
            "run-timings",
            only,
            *([meshes] if meshes else []),
            threads=threads,
            capture=False,
        )
    if "layer" in only:
        used = {
            name: float(run_python(__file__, "print-peak-memory", name))
            for name in ("LNDFL", "PointNetConv", "EdgeConv")
        }
        text = "less memory: " + ", ".join(f"{name} {size:.0f} MB" for name, size in used.items())
        report_speedup(
            text, min(used["PointNetConv"], used["EdgeConv"]) / used["LNDFL"], at_least=5
        )


if __name__ == "__main__":
    app()
