"""Completion through the command line, compared with its lower bounds."""

import tempfile
from functools import partial
from pathlib import Path

import cyclopts
import laspy
import numpy as np
import plyfile
import torch
from common import compare_speed, make_clouds, measure_seconds, report_speedup, run_python
from torch_geometric.data import Batch, Data

from lndm_pyg.completion import BATCH_SIZE
from lndm_pyg.io import Cloud, write_cloud
from lndm_pyg.models import Predictor, build_model, save_weights
from lndm_pyg.transforms import Normalizer

# Run in a new process: a small scan to start up, then the job. Prints seconds and megabytes.
_AFTER_START_UP = """
import sys, time
from lndm_pyg.cli import main
from lndm_pyg.io import read_cloud, write_cloud
def read_memory(field):
    return int(open("/proc/self/status").read().partition(field)[2].split()[0]) / 1024
def complete(source, target):
    assert main(["complete", source, "-o", target, "--weights", f"{root}/weights"]) == 0
job, root, source, target = sys.argv[1:]
complete(f"{root}/scans/0.ply", f"{root}/one.las")
start, idle = time.perf_counter(), read_memory("VmRSS:")
complete(source, target) if job == "complete" else write_cloud(target, read_cloud(source))
print(time.perf_counter() - start, read_memory("VmHWM:") - idle)
"""


def measure_after_startup(job: str, root: Path, source: Path, target: Path) -> tuple[float, float]:
    """The best of two runs: seconds, and added megabytes at the peak."""
    runs = (run_python("-c", _AFTER_START_UP, job, root, source, target).split() for _ in range(2))
    return min((float(words[-2]), float(words[-1])) for words in runs)


def time_large_scan(root: Path) -> None:
    (points,) = make_clouds([10_000_000])
    colors = dict(
        zip(
            ("red", "green", "blue"),
            np.random.default_rng(0).integers(0, 256, (3, len(points)), np.uint8),
            strict=True,
        )
    )
    copies = {
        ".las": lambda path: laspy.read(path).write(root / "copy.las"),
        ".ply": lambda path: plyfile.PlyData.read(path).write(root / "copy.ply"),
    }
    for suffix, copy in copies.items():
        path = root / f"large{suffix}"
        write_cloud(path, Cloud(points.astype(np.float64), colors))
        raw, size = measure_seconds(partial(copy, path)), path.stat().st_size / 2**20
        reference_seconds, _ = measure_after_startup("copy", root, path, path.with_stem("copy"))
        elapsed, peak_megabytes = measure_after_startup(
            "complete", root, path, path.with_stem("out")
        )
        text = f"10 million points as {suffix}: {elapsed:.2f} s after start-up; "
        text += f"read_cloud and write_cloud {reference_seconds:.2f}; "
        text += f"a copy of its raw records {raw:.2f}"
        report_speedup(text, elapsed / reference_seconds, at_most=2)
        report_speedup(
            f"its memory: {peak_megabytes:.0f} MB more, for a file of {size:.0f}",
            peak_megabytes / size,
            at_most=4,
        )


def main(scans: int = 1000) -> None:
    print(f"{torch.get_num_threads()} thread(s)")
    with tempfile.TemporaryDirectory() as directory:
        root, network = Path(directory), build_model("lndm").eval()
        weights = root / "weights"
        save_weights(weights, Predictor(network, Normalizer()))
        clouds = make_clouds([2048] * scans)
        for index, cloud in enumerate(clouds):
            write_cloud(root / "scans" / f"{index}.ply", cloud)

        one = ["complete", root / "scans/0.ply", "-o", root / "one.ply", "--weights", weights]
        startup_seconds = measure_seconds(lambda: run_python("-m", "lndm_pyg", *one), 4)
        imports = measure_seconds(lambda: run_python("-c", "import torch, torch_geometric"), 4)
        report_speedup(
            f"one scan: {startup_seconds:.2f} s; importing torch and PyG {imports:.2f}",
            startup_seconds / imports,
            at_most=1.3,
        )

        samples = [Data(pos=torch.from_numpy(cloud)) for cloud in clouds]
        batches = [
            Batch.from_data_list(samples[start : start + BATCH_SIZE])
            for start in range(0, scans, BATCH_SIZE)
        ]
        with torch.inference_mode():
            network_seconds = measure_seconds(
                lambda: [len(network(batch).stages) for batch in batches], warm=False
            )
            pcn = build_model("pcn").eval()
            compare_speed(
                "one scan, 2048 to 16,384 points",
                lambda: network(samples[0]),
                {"PCN": lambda: pcn(samples[0])},
                2,
            )
        elapsed = measure_after_startup("complete", root, root / "scans", root / "out")[0]
        report_speedup(
            f"{scans} scans: {scans / elapsed:.0f}/s after start-up; "
            f"the model {scans / network_seconds:.0f}",
            network_seconds / elapsed,
            at_least=0.8,
        )
        time_large_scan(root)


if __name__ == "__main__":
    cyclopts.run(main)
