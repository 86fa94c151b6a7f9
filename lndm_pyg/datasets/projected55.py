"""Projected ShapeNet-55 (Yu et al., TPAMI 2023)."""

from pathlib import Path
from typing import Any, ClassVar

from torch_geometric.data import Data

from lndm_pyg.datasets.base import CompletionDataset, ShapeRecord, hold_out
from lndm_pyg.datasets.lists import read_lines
from lndm_pyg.datasets.settings import DataSettings
from lndm_pyg.datasets.synsets import get_category_name
from lndm_pyg.geometry import sample_indices
from lndm_pyg.transforms import make_generator, select_points

_LIST_DIRECTORY = "Projected_ShapeNet-55_noise"
_VIEW_COUNT = 16


class Projected55(CompletionDataset):
    """41,892 training and 10,509 test shapes of 8192 points, with 16 noisy scans each.

    Training samples a view, and the other splits use view 0. A scan is cut at random to
    ``input_points``. See :class:`CompletionDataset` for the arguments.
    """

    layout = f"""\
  {_LIST_DIRECTORY}/train.txt    {_LIST_DIRECTORY}/test.txt    shapenet_pc/<synset>-<id>.npy
  projected_partial_noise/<synset>/<id>/models/<view>.pcd
This is the directory ShapeNet55-34."""
    defaults: ClassVar[dict[str, Any]] = {"shape_points": 8192}

    @classmethod
    def list_unused_settings(cls, settings: DataSettings) -> set[str]:
        return super().list_unused_settings(settings) - {"input_points"}

    def _read_names(self, list_name: str) -> list[str]:
        path = self.directory / _LIST_DIRECTORY / list_name
        if not path.exists():
            raise self.make_layout_error(f"has no {_LIST_DIRECTORY}/{list_name}")
        return [Path(line).stem for line in read_lines(path)]

    def shapes(self) -> list[ShapeRecord]:
        names = self._read_names("test.txt" if self.split == "test" else "train.txt")
        for name in ("shapenet_pc", "projected_partial_noise"):
            if not (self.directory / name).is_dir():
                raise self.make_layout_error(f"has no {name}")
        shapes = []
        for name in names:
            synset, _, identifier = name.partition("-")
            base = f"{self.directory}/projected_partial_noise/{synset}/{identifier}/models"
            views = tuple(
                f"{base}/{view}.pcd" for view in range(_VIEW_COUNT if self.split == "train" else 1)
            )
            shapes.append(
                ShapeRecord(
                    name,
                    get_category_name(synset),
                    f"{self.directory}/shapenet_pc/{name}.npy",
                    views,
                )
            )
        return shapes if self.split == "test" else hold_out(shapes, self.split, fraction=0.02)

    def list_all_categories(self, shapes: list[ShapeRecord]) -> set[str]:
        paths = (self.directory / _LIST_DIRECTORY).glob("*.txt")
        names = (name for path in paths for name in self._read_names(path.name))
        return {get_category_name(name.partition("-")[0]) for name in names}

    def load_sample(self, shape_index: int, variant: int) -> Data:
        data = super().load_sample(shape_index, variant)
        return select_points(
            data, sample_indices(len(data.pos), self.settings.input_points, make_generator())
        )
