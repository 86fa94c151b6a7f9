"""Train the academic weights, on virtual scans of ModelNet and Princeton shapes."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from lndm_pyg.cli import run_script
from lndm_pyg.config import parse_overrides
from lndm_pyg.datasets import (
    DATASETS,
    CompletionDataset,
    ShapeRecord,
    hold_out,
    remove_duplicate_files,
)
from lndm_pyg.geometry import get_z_up_rotation, triangulate_neighborhoods
from lndm_pyg.io import Cloud, read_cloud
from lndm_pyg.models import save_weights
from lndm_pyg.settings import merge_dicts
from lndm_pyg.training import load_recipe, train

SOURCES: dict[str, tuple[str, str]] = {
    "ModelNet10": ("*/train/*.off", "z"),
    "modelnet40_1024": ("*/train/*.npy", "z"),
    "modelnet40_airplane": ("*/train/*.npy", "y"),
    "psb": ("*/*.off", "y"),
}
CATEGORY_ALIASES = {"desk": "table"} | dict.fromkeys(
    ["dresser", "night_stand", "tv_stand", "wardrobe"], "cabinet"
)
NOT_UPRIGHT = {"m841", "m882", "m907", "m1135", "m1266", "m1446", "m1468"}
SETTINGS = {
    "dataset": "starter",
    "epochs": 70,
    "batch_size": 24,
    "validations": 8,
    "balance": 0.7,
    "network": {"depth": 4},
    "data": {"views": 24},
    "augment": {"stretch": 0.2, "warp": 0.5, "mirror": 0.5, "lines": 0.08, "boxed": 0.08},
    "loss": {"target_points": 4096},
}


class Starter(CompletionDataset):
    """The training shapes of every source, rotated so that y is up."""

    layout = "\n".join(f"  {directory}/{pattern}" for directory, (pattern, _) in SOURCES.items())
    defaults: ClassVar[dict[str, Any]] = {"partial": "scan", "up": "y", "shape_points": 8192}
    normalizes_shapes = True

    def shapes(self) -> list[ShapeRecord]:
        paths = [
            path
            for directory, (pattern, _) in SOURCES.items()
            for path in sorted((self.directory / directory).glob(pattern))
            if path.stem not in NOT_UPRIGHT
        ]
        shapes = []
        for path in remove_duplicate_files(paths):
            category = path.relative_to(self.directory).parts[1]
            shapes.append(
                ShapeRecord(
                    f"{category}/{path.stem}", CATEGORY_ALIASES.get(category, category), str(path)
                )
            )
        return hold_out(shapes, self.split)

    def read_complete(self, path: str) -> Cloud:
        cloud = read_cloud(path)
        up = SOURCES[Path(path).relative_to(self.directory).parts[0]][1]
        pos = cloud.pos @ get_z_up_rotation(up) @ get_z_up_rotation("y").T
        if cloud.faces is not None:
            return Cloud(pos, faces=cloud.faces)
        # These sets have as few as 1024 points, too few for a target.
        corners = triangulate_neighborhoods(pos).reshape(-1, 3)
        return Cloud(corners, faces=np.arange(len(corners)).reshape(-1, 3))


DATASETS["starter"] = Starter


def main(data: Path, out: Path, /, *settings: str) -> None:
    """DATA contains any of the directories in SOURCES. Running it again continues the run."""
    recipe = load_recipe("folder", data, **merge_dicts(SETTINGS, parse_overrides(settings)))
    trained = train(recipe, out, resume=True)
    save_weights(out / "starter.safetensors", trained, torch.float16)


if __name__ == "__main__":
    run_script(main)
