"""ShapeNet-Part (Yi et al., SIGGRAPH Asia 2016), under PF-Net's protocol."""

from typing import Any, ClassVar

import numpy as np

from lndm_pyg.datasets.base import CompletionDataset, ShapeRecord
from lndm_pyg.datasets.lists import read_json, read_lines
from lndm_pyg.files import wrap_read_errors
from lndm_pyg.geometry import normalize_to_unit_sphere


class ShapeNetPart(CompletionDataset):
    """12,137 training, 1870 validation and 2874 test shapes in 16 categories, from Yi et al.
    (2016).

    Of 2048 points, the 512 nearest to one of five viewpoints are removed and become the target. See
    :class:`CompletionDataset` for the arguments.
    """

    layout = """\
  synsetoffset2category.txt    train_test_split/shuffled_<split>_file_list.json
  <synset>/points/<id>.pts  or, in the release with normals,  <synset>/<id>.txt"""
    defaults: ClassVar[dict[str, Any]] = {"partial": "crop"}

    def _read_category_names(self) -> dict[str, str]:
        path = self.directory / "synsetoffset2category.txt"
        if not path.exists():
            raise self.make_layout_error(f"has no {path.name}")
        with wrap_read_errors(path, "category list"):
            return {synset: name.lower() for name, synset in map(str.split, read_lines(path))}

    def list_all_categories(self, shapes: list[ShapeRecord]) -> set[str]:
        return set(self._read_category_names().values())

    def sample_crop_points(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Normalize, then sample with replacement, as PF-Net does."""
        indices = rng.integers(len(points), size=self.settings.crop_points)
        return normalize_to_unit_sphere(points)[indices]

    def shapes(self) -> list[ShapeRecord]:
        names = self._read_category_names()
        list_path = self.directory / "train_test_split" / f"shuffled_{self.split}_file_list.json"
        has_point_directories = any(self.directory.glob("*/points"))
        shapes = []
        with wrap_read_errors(list_path, "split list"):
            for entry in sorted(set(read_json(list_path))):
                synset, name = entry.split("/")[-2:]
                path = (
                    self.directory
                    / synset
                    / (f"points/{name}.pts" if has_point_directories else f"{name}.txt")
                )
                shapes.append(ShapeRecord(f"{synset}/{name}", names.get(synset, synset), str(path)))
        return shapes
