"""ModelNet (Wu et al., CVPR 2015)."""

from pathlib import Path
from typing import Any, ClassVar

from lndm_pyg.datasets.base import CompletionDataset, ShapeRecord, hold_out
from lndm_pyg.datasets.duplicates import remove_duplicate_files
from lndm_pyg.datasets.lists import glob_non_hidden
from lndm_pyg.io import FORMATS


class ModelNet(CompletionDataset):
    """The CAD meshes of Wu et al. (CVPR 2015) in the unit sphere, cropped as in PF-Net's protocol
    or scanned by a virtual camera.

    A file that is in both splits stays in ``test``. ``val`` is 5% of the training files. See
    :class:`CompletionDataset` for the arguments.
    """

    layout = "  <class>/train/*.off    <class>/test/*.off"
    defaults: ClassVar[dict[str, Any]] = {"partial": "crop", "up": "z", "shape_points": 8192}
    normalizes_shapes = True

    def _list_files(self, split: str) -> list[Path]:
        paths = glob_non_hidden(self.directory, f"*/{split}/*") or glob_non_hidden(
            self.directory, f"ModelNet*/*/{split}/*"
        )
        return [path for path in paths if path.suffix.lower() in FORMATS]

    def list_all_categories(self, shapes: list[ShapeRecord]) -> set[str]:
        return {path.parts[-3] for path in self._list_files("train") + self._list_files("test")}

    def shapes(self) -> list[ShapeRecord]:
        shapes = [
            ShapeRecord(f"{path.parts[-3]}/{path.stem}", path.parts[-3], str(path))
            for path in remove_duplicate_files(self._list_files("test") + self._list_files("train"))
            if (path.parent.name == "test") == (self.split == "test")
        ]
        return shapes if self.split == "test" else hold_out(shapes, self.split)
