"""The Completion3D benchmark (Tchapmi et al., CVPR 2019)."""

from pathlib import Path
from typing import Any

from lndm_pyg.datasets.base import CompletionDataset, ShapeRecord, hold_out
from lndm_pyg.datasets.lists import glob_non_hidden, read_lines
from lndm_pyg.datasets.synsets import get_category_name


class Completion3D(CompletionDataset):
    """28,974 training and 800 validation pairs of 2048 points, from Tchapmi et al. (CVPR 2019).

    The public test split has no ground truth. So the recipe is scored on ``val``, and selects its
    best weights on 2% of ``train``. See :class:`CompletionDataset` for the arguments.
    """

    layout = """\
  <split>/partial/<synset>/<id>.h5    <split>/gt/<synset>/<id>.h5    <split>.list
Without the list, every shape in the directories is used."""

    @classmethod
    def open_split(cls, root: str | Path, split: str, **settings: Any) -> CompletionDataset:
        if split == "test":
            return cls(root, "val", **settings)
        return Completion3DTraining(root, split, **settings)

    def shapes(self) -> list[ShapeRecord]:
        return self._list_split(self.split)

    def _list_split(self, split: str) -> list[ShapeRecord]:
        base, list_path = self.directory / split, self.directory / f"{split}.list"
        keys = {f"{path.parent.name}/{path.stem}" for path in glob_non_hidden(base, "*/*/*.h5")}
        has_hidden_targets = split == "test" and not (base / "gt").is_dir()
        return [
            ShapeRecord(
                key,
                get_category_name(key.partition("/")[0]),
                None if has_hidden_targets else f"{base}/gt/{key}.h5",
                (f"{base}/partial/{key}.h5",),
            )
            for key in (read_lines(list_path) if list_path.exists() else sorted(keys))
        ]


class Completion3DTraining(Completion3D):
    """The official training split, divided into ``train`` and ``val``."""

    def shapes(self) -> list[ShapeRecord]:
        return hold_out(self._list_split("train"), self.split, fraction=0.02)
