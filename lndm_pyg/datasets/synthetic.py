"""Simple furniture made of boxes, for the demo and for tests."""

from pathlib import Path
from typing import cast

import numpy as np
import trimesh

from lndm_pyg.files import write_text

FURNITURE_CATEGORIES = ("chair", "table")


def make_furniture_mesh(category: str, rng: np.random.Generator) -> trimesh.Trimesh:
    """Create a chair or a table of random proportions, in meters, with z up."""
    smallest, largest = (
        ((0.4, 0.4, 0.38), (0.6, 0.55, 0.5))
        if category == "chair"
        else ((0.9, 0.6, 0.5), (1.7, 1.0, 0.8))
    )
    length, width, height = rng.uniform(smallest, largest)
    leg_thickness, top_thickness = rng.uniform(0.04, 0.07, 2)
    bounds = [((0, 0, height), (length, width, height + top_thickness))]
    for x in (0, length - leg_thickness):
        bounds += [
            ((x, y, 0), (x + leg_thickness, y + leg_thickness, height))
            for y in (0, width - leg_thickness)
        ]
    if category == "chair":
        bounds.append(
            (
                (0, 0, height + top_thickness),
                (length, leg_thickness, height + rng.uniform(0.4, 0.6)),
            )
        )
    boxes = [trimesh.creation.box(bounds=np.array(box)) for box in bounds]
    return cast(trimesh.Trimesh, trimesh.util.concatenate(boxes))


def write_furniture(directory: str | Path, count: int, seed: int = 0) -> None:
    """Write ``count`` meshes as ``directory/<category>/<index>.off``, for the ``folder`` recipe."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        category = FURNITURE_CATEGORIES[index % len(FURNITURE_CATEGORIES)]
        write_text(
            Path(directory, category, f"{index}.off"),
            str(make_furniture_mesh(category, rng).export(file_type="off")),
        )
