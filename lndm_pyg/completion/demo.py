"""Scan a synthetic chair from one side, and complete it with the shipped weights."""

from itertools import count
from pathlib import Path

import numpy as np

from lndm_pyg.completion.completer import Completer
from lndm_pyg.completion.files import FileOptions, complete_files
from lndm_pyg.errors import InputError
from lndm_pyg.geometry import Frame
from lndm_pyg.io import write_cloud
from lndm_pyg.transforms import render_scan


def run_demo(out: Path) -> Path:
    """Write to ``out``, or to a numbered sibling if it is not empty. Returns that directory."""
    from lndm_pyg.datasets import make_furniture_mesh

    candidates = (out if index == 1 else out.with_name(f"{out.name}-{index}") for index in count(1))
    out = next(
        path
        for path in candidates
        if not path.exists() or (path.is_dir() and not any(path.iterdir()))
    )
    rng = np.random.default_rng(1)
    triangles = np.array(make_furniture_mesh("chair", rng).triangles)
    sphere = Frame.from_bounding_sphere(triangles.reshape(-1, 3))
    scan = render_scan(sphere.world_to_local(triangles).numpy(), np.array([-2.2, -1.0, 1.3]), rng)
    write_cloud(out / "scan.ply", sphere.local_to_world(scan).float().numpy())
    pair = out / "scan.ply", out / "completed.ply"
    (result,) = complete_files(Completer(), [pair], FileOptions(picture=out / "completed.png"))
    if result.failed:
        raise InputError(result.message)
    return out
