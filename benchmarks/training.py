"""Loading, training steps and MMD, on generated trees in the real layouts and sizes."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cyclopts
import numpy as np
import pykdtree.kdtree
import scipy.spatial
import torch
from common import (
    compare_speed,
    make_clouds,
    measure_seconds,
    read_memory_megabytes,
    report_speedup,
    run_python,
)
from pypcd4 import PointCloud
from torch_geometric.data import Data

from lndm_pyg.config import DistributedContext, Recipe
from lndm_pyg.datasets import PCN, write_furniture
from lndm_pyg.metrics import minimal_matching_distance
from lndm_pyg.training import load_recipe
from lndm_pyg.training.loader import ResumableBatchSampler, load_batches, make_training_dataset
from lndm_pyg.training.setup import create_predictor
from lndm_pyg.training.step import TrainingStep

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import support

app = cyclopts.App()


def measure_load_and_step(recipe: Recipe) -> tuple[float, float]:
    """Per shape, with the loading done in this process."""
    dataset = recipe.open_dataset("train")
    recipe, predictor = create_predictor(recipe, dataset, None)
    training_step, size = (
        TrainingStep(predictor.network, recipe, DistributedContext(recipe.machine)),
        recipe.batch_size,
    )
    micro_batches = ResumableBatchSampler(np.zeros(size, int), size, 0, 0).iterate_micro_batches(
        0, 0, 1, 1
    )
    wrapped = (
        [(sample % len(dataset), seed) for sample, seed in micro_batch]
        for micro_batch in micro_batches
    )
    loader = load_batches(
        make_training_dataset(dataset, recipe, predictor.normalizer), wrapped, 0, pin_memory=False
    )
    batch = next(loader)
    return measure_seconds(lambda: next(loader)) / size, measure_seconds(
        lambda: training_step([batch], size, 0.1), 2
    ) / size


@app.command
def time_loading(root: Path) -> None:
    """Time loading as a fraction of a training step, and the cache against PCN's own files."""
    sizes = {"train": 48, "val": 2, "test": 2}
    pcn = support.write_pcn(root / "pcn", sizes=sizes, points=16_384, views=8)
    write_furniture(root / "folder", 48)
    roots = {
        "pcn": pcn,
        "shapenet": support.write_shapenet_part(root / "part", points=2700),
        "shapenet55": support.write_shapenet55(root / "55", {"train": 48, "test": 2}, 8192),
        "completion3d": support.write_completion3d(root / "c3d", sizes, 2048),
        "kitti": pcn,
        "modelnet": support.write_modelnet(root / "modelnet"),
        "folder": root / "folder",
    }
    for name, directory in roots.items():
        load, step = measure_load_and_step(
            load_recipe(name, directory, data={"reference": str(pcn) if name == "kitti" else None})
        )
        report_speedup(
            f"{name}: loading {1000 * load:.2f} ms of a step's {1000 * step:.1f} per shape",
            load / step,
            at_most=0.1,
        )

    dataset = PCN(pcn)
    files = [(shape.complete, shape.partials[0]) for shape in dataset.shapes()]

    def from_files(complete: str, partial: str) -> Data:
        target, pos = (PointCloud.from_path(path).numpy() for path in (complete, partial))
        return Data(pos=torch.from_numpy(pos[pos.any(1)]), target=torch.from_numpy(target))

    def load_all(load: Callable[[int], Data]) -> Callable[[], int]:
        return lambda: sum(len(load(index).target) for index in range(48))

    baselines = {
        "the same samples through pypcd4": load_all(lambda index: from_files(*files[index]))
    }
    compare_speed("48 cached PCN samples", load_all(dataset.__getitem__), baselines, 10)


@app.command
def time_models(root: Path) -> None:
    """Time samples per second in training on PF-Net's crop, with each model's own loss and
    optimizer.
    """
    support.write_modelnet(root / "crop")
    for precision in ("32", "auto"):
        rates = {
            model: 1
            / sum(
                measure_load_and_step(
                    load_recipe(
                        "modelnet", root / "crop", model=model, machine={"precision": precision}
                    )
                )
            )
            for model in ("pfnet", "paper", "lndm")
        }
        for model, target in (("paper", 4), ("lndm", 20)):
            text = f"precision {precision}: {model} {rates[model]:.1f} shapes/s, "
            text += f"PF-Net {rates['pfnet']:.1f}"
            report_speedup(text, rates[model] / rates["pfnet"], at_least=target)


@app.command
def time_mmd(meshes: Path | None = None, outputs: int = 8, references: int = 100) -> None:
    """MESHES is a directory of one category, such as cars. The baselines build each tree once."""
    clouds = [cloud / 2 for cloud in make_clouds([16_384] * (outputs + references), meshes)]
    rng = np.random.default_rng(0)
    clouds = [(cloud * rng.uniform(0.9, 1.1, 3)).astype(np.float32) for cloud in clouds]
    minimal_matching_distance(*[[torch.from_numpy(clouds[0])]] * 2)
    tensors, start = [torch.from_numpy(cloud) for cloud in clouds], time.perf_counter()
    actual = minimal_matching_distance(tensors[:outputs], tensors[outputs:])
    own_seconds, times = time.perf_counter() - start, {}
    for name, build in (("pykdtree", pykdtree.kdtree.KDTree), ("SciPy", scipy.spatial.KDTree)):
        start, trees = time.perf_counter(), [build(cloud) for cloud in clouds]
        threads = {"workers": torch.get_num_threads()} if name == "SciPy" else {}
        exact = [
            min(
                sum(
                    np.square(trees[a].query(clouds[b], **threads)[0]).mean()
                    for a, b in ((i, j), (j, i))
                )
                for j in range(outputs, len(clouds))
            )
            for i in range(outputs)
        ]
        times[name] = time.perf_counter() - start
        np.testing.assert_allclose(actual, exact, rtol=1e-4)
    details = ", ".join(f"{name} {elapsed:.1f} s" for name, elapsed in times.items())
    report_speedup(
        f"MMD of {outputs} x {references}: ours {own_seconds:.2f} s; {details}; same result",
        min(times.values()) / own_seconds,
        at_least=10,
    )


@app.command(show=False)
def print_peak_memory(root: Path) -> None:
    print(sum(len(data.target) for data in PCN(root)) and read_memory_megabytes("VmHWM"))


@app.command
def measure_memory(root: Path) -> None:
    """Peak memory to cache and read a PCN tree of 200 shapes, and one of 2000."""
    trees = [
        support.write_pcn(root / str(size), sizes={"train": size}, points=16_384)
        for size in (200, 2000)
    ]
    small, large = (float(run_python(__file__, "print-peak-memory", tree)) for tree in trees)
    report_speedup(
        f"memory for ten times the shapes: {large:.0f} MB against {small:.0f}",
        large / small,
        at_most=1.1,
    )


@app.default
def main(cars: Path | None = None) -> None:
    """Run everything. CARS is a directory of meshes for MMD; without it, shapes are generated."""
    print(f"{torch.get_num_threads()} thread(s)")
    with tempfile.TemporaryDirectory() as directory:
        os.environ["LNDM_CACHE"] = f"{directory}/cache"
        for part in (time_loading, time_models, measure_memory):
            part(Path(directory))
    time_mmd(cars)


if __name__ == "__main__":
    app()
