"""Timing, inputs and table rows for the benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lndm_pyg.datasets import FURNITURE_CATEGORIES, make_furniture_mesh
from lndm_pyg.geometry import normalize_to_unit_sphere, sample_surface
from lndm_pyg.io import list_cloud_files, read_cloud

Job = Callable[[], Any]


def measure_seconds(job: Job, budget: float = 0.3, warm: bool = True) -> float:
    """The best of at least two runs, repeated for about ``budget`` seconds."""
    if warm:
        job()
    times: list[float] = []
    while len(times) < 2 or sum(times) < budget:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        start = time.perf_counter()
        job()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
        if times[0] > 3 * budget and not torch.cuda.is_available():
            break  # The timing of such a long job is stable.
    return min(times)


def compare_speed(
    name: str, ours: Job, baselines: dict[str, Job], target: float, budget: float = 0.3
) -> None:
    """Print our time, each baseline's, and the ratio to the fastest."""
    own_seconds, times = (
        measure_seconds(ours, budget),
        {baseline: measure_seconds(job, budget) for baseline, job in baselines.items()},
    )
    details = ", ".join(f"{baseline} {1000 * elapsed:.3g}" for baseline, elapsed in times.items())
    report_speedup(
        f"{name}: ours {1000 * own_seconds:.3g} ms; {details}",
        min(times.values()) / own_seconds,
        at_least=target,
    )


def report_speedup(text: str, ratio: float, at_least: float = 0, at_most: float = np.inf) -> None:
    target = f"at least {at_least}" if at_least else f"at most {at_most}"
    print(
        f"{ratio:7.2f}x {'ok    ' if at_least <= ratio <= at_most else 'MISSED'} ({target}) {text}",
        flush=True,
    )


def make_clouds(
    sizes: Sequence[int], meshes: Path | None = None, seed: int = 0
) -> list[np.ndarray]:
    """Clouds in the unit sphere, from a directory of meshes or else from generated furniture."""
    rng, files = np.random.default_rng(seed), list_cloud_files(meshes) if meshes else []
    clouds = []
    for index, size in enumerate(sizes):
        if files:
            mesh = read_cloud(files[rng.integers(len(files))])
            triangles = mesh.pos[mesh.faces]
        else:
            triangles = make_furniture_mesh(FURNITURE_CATEGORIES[index % 2], rng).triangles
        points = sample_surface(triangles, size, rng)
        clouds.append(np.ascontiguousarray(normalize_to_unit_sphere(points), np.float32))
    return clouds


def make_batch(
    clouds: Sequence[np.ndarray], device: str = "cpu"
) -> tuple[torch.Tensor, torch.Tensor]:
    batch = torch.arange(len(clouds)).repeat_interleave(
        torch.tensor([len(cloud) for cloud in clouds])
    )
    return torch.from_numpy(np.concatenate(clouds)).to(device), batch.to(device)


def make_layer_step(layer: torch.nn.Module, *make_inputs: torch.Tensor) -> Job:
    return lambda: layer(*make_inputs).sum().backward()


def run_python(*arguments: Any, threads: int | None = None, capture: bool = True) -> str:
    """Run Python in a new process. Libraries fix their thread count when they load."""
    limits = dict.fromkeys(
        ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"] if threads else [], str(threads)
    )
    output = subprocess.PIPE if capture else None
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | limits, stdout=output, text=True, check=True
    ).stdout


def read_memory_megabytes(field: str) -> float:
    """VmRSS, this process's memory now, or VmHWM, its peak. Linux only."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024
