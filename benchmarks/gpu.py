"""Run the GPU tests, then time the GPU path against its baselines, on generated data.

With --dry-run it runs at toy sizes on the CPU. That checks this script, and measures nothing.
"""

import os
import subprocess
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import cyclopts
import torch
from common import Job, compare_speed, make_batch, make_clouds, make_layer_step, report_speedup
from torch_geometric.data import Data
from torch_geometric.nn import PointNetConv

from lndm_pyg.config import DistributedContext
from lndm_pyg.metrics import chamfer_distance
from lndm_pyg.models import build_model
from lndm_pyg.nn import LNDFL
from lndm_pyg.ops import fps, knn, knn_graph, radius
from lndm_pyg.training import load_recipe
from lndm_pyg.training.loader import collate_samples
from lndm_pyg.training.step import TrainingStep

ROOT = Path(__file__).parents[1]
SEARCH_SIZES = (1, 200, 50), (24, 2048, 512), (64, 700, 700), (4, 16_384, 2048), (1, 200_000, 2048)
HAS_CLUSTER = find_spec("torch_cluster") is not None
if HAS_CLUSTER:
    import torch_cluster


def time_searches(device: str, size_divisor: int) -> None:
    if not HAS_CLUSTER:
        print("FPS and searches: not compared, since torch-cluster is not installed")
        return
    for clouds, size, sample_count in SEARCH_SIZES:
        x, batch = make_batch(make_clouds([-(-size // size_divisor)] * clouds), device)
        args = x, batch, sample_count / size
        compare_speed(
            f"FPS {clouds} x {size}",
            partial(fps, *args),
            {"torch-cluster": partial(torch_cluster.fps, *args)},
            2,
        )
        indices = fps(*args)
        args = x, x[indices], 0.2, batch, batch[indices]
        compare_speed(
            f"radius {clouds} x {size}",
            partial(radius, *args),
            {"torch-cluster": partial(torch_cluster.radius, *args)},
            2,
        )
        for k in (3, 16, 32):
            args = x, x[indices], k, batch, batch[indices]
            compare_speed(
                f"kNN k={k} {clouds} x {size}",
                partial(knn, *args),
                {"torch-cluster": partial(torch_cluster.knn, *args)},
                2,
            )


def time_feature_search(device: str, size: int) -> None:
    """The search of ``DynamicEdgeConv``."""
    x = torch.randn(32 * size, 64, device=device)
    batch = torch.arange(32, device=device).repeat_interleave(size)
    dense = x.view(32, size, 64)
    baselines: dict[str, Job] = {
        "cdist": lambda: torch.cdist(dense, dense).topk(min(20, size), largest=False)
    }
    if HAS_CLUSTER:
        baselines["torch-cluster"] = partial(torch_cluster.knn, x, x, 20, batch, batch)
    compare_speed(
        f"kNN k=20 32 x {size} in 64-D", partial(knn, x, x, 20, batch, batch), baselines, 1
    )


def time_chamfer(device: str, size: int) -> None:
    (x, batch), (y, _) = (
        make_batch(make_clouds([size] * 24, seed=seed), device) for seed in (0, 1)
    )
    x.requires_grad_()

    def search_with_cdist(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        pairs = enumerate(zip(a.detach().split(size), b.detach().split(size), strict=True))
        return torch.cat(
            [torch.cdist(one, other).argmin(1) + cloud * size for cloud, (one, other) in pairs]
        )

    searches = {"chunked cdist": search_with_cdist}
    if HAS_CLUSTER:
        searches["torch-cluster"] = lambda a, b: torch_cluster.knn(
            b.detach(), a.detach(), 1, batch, batch
        )[1]
    baselines: dict[str, Job] = {
        name: lambda search=search: (
            (x - y[search(x, y)]).square().mean() + (y - x[search(y, x)]).square().mean()
        ).backward()
        for name, search in searches.items()
    }
    compare_speed(
        f"Chamfer 24 x {size}, forward and backward",
        lambda: chamfer_distance(x, y, batch, batch).backward(),
        baselines,
        3,
    )
    if device == "cuda":
        peaks = []
        for step in (2, 1):
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            chamfer_distance(x[::step], y[::step], batch[::step], batch[::step]).backward()
            peaks.append(torch.cuda.max_memory_allocated() - before)
        report_speedup(
            f"its memory for twice the points: {peaks[1] / 2**20:.0f} MB",
            peaks[1] / peaks[0],
            at_most=2.2,
        )


def time_layer(device: str, size: int) -> None:
    pos, batch = make_batch(make_clouds([size] * 24), device)
    args = (
        torch.randn(len(pos), 64, device=device, requires_grad=True),
        pos,
        knn_graph(pos, 32, batch),
    )
    baseline = PointNetConv(torch.nn.Linear(67, 64), add_self_loops=False).to(device)
    name = f"PointNetConv {'with' if find_spec('torch_scatter') else 'without'} torch-scatter"
    compare_speed(
        "LNDFL, forward and backward",
        make_layer_step(LNDFL(64, 64).to(device), *args),
        {name: make_layer_step(baseline, *args)},
        4,
    )


def time_step(device: str, size: int) -> None:
    if not HAS_CLUSTER:
        print("Training step: not compared, since torch-cluster is not installed")
        return
    targets = [torch.from_numpy(cloud) for cloud in make_clouds([size] * 24)]
    batch = collate_samples([Data(pos=target[: size // 8], target=target) for target in targets])
    recipe = load_recipe("pcn", machine={"accelerator": device})
    training_step = TrainingStep(
        build_model("lndm", training_points=min(size, 4096)),
        recipe,
        DistributedContext(recipe.machine),
    )

    def search_with_cluster(x, y, ptr_x, ptr_y, both):
        search, ptr_x, ptr_y = torch.ops.torch_cluster.knn, ptr_x.to(device), ptr_y.to(device)
        return search(x, y, ptr_x, ptr_y, 1, False, 1)[1], search(y, x, ptr_y, ptr_x, 1, False, 1)[
            1
        ]

    def baseline() -> None:
        with (
            mock.patch.dict(os.environ, LNDM_BACKEND="cluster"),
            mock.patch.object(LNDFL, "_can_fuse", lambda *_: False),
            mock.patch("lndm_pyg.ops.kernels.nearest", search_with_cluster),
        ):
            training_step([batch], 24, 0.1)

    compare_speed(
        "Training step of lndm",
        lambda: training_step([batch], 24, 0.1),
        {"torch-cluster, unfused": baseline},
        2,
    )


def main(*, dry_run: bool = False, run_tests: bool = True) -> None:
    device, size_divisor = ("cpu", 64) if dry_run else ("cuda", 1)
    if not dry_run:
        if not torch.cuda.is_available():
            raise SystemExit("error: there is no CUDA GPU")
        print(torch.cuda.get_device_name(), "with torch", torch.__version__, flush=True)
        tests = ["tests/ops/test_kernels.py", "tests/test_gpu.py"]
        command = [sys.executable, "-m", "pytest", "-q", *tests]
        if run_tests and subprocess.run(command, cwd=ROOT).returncode:
            raise SystemExit("error: the GPU tests failed, so nothing was timed")
    os.environ["LNDM_BACKEND"] = "cpu" if dry_run else "triton"
    time_searches(device, size_divisor)
    time_feature_search(device, 1024 // size_divisor)
    time_chamfer(device, 16_384 // size_divisor)
    time_layer(device, 2048 // size_divisor)
    time_step(device, 16_384 // size_divisor)


if __name__ == "__main__":
    cyclopts.run(main)
