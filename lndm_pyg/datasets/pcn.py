"""The PCN benchmark (Yuan et al., 3DV 2018)."""

from collections import defaultdict
from pathlib import Path

from lndm_pyg.datasets.base import CompletionDataset, ShapeRecord
from lndm_pyg.datasets.lists import glob_non_hidden, read_json, read_lines
from lndm_pyg.datasets.synsets import get_category_name
from lndm_pyg.errors import InputError
from lndm_pyg.files import wrap_read_errors


class PCN(CompletionDataset):
    """28,974 training, 800 validation and 1200 test shapes in 8 categories, from Yuan et al. (3DV
    2018).

    Targets have 16,384 points, and y is up. Training samples one of a shape's views on each access;
    validation and test use the first. See :class:`CompletionDataset` for the arguments.
    """

    layout = """\
  <split>/complete/<synset>/<id>.pcd    <split>/partial/<synset>/<id>/<NN>.pcd     PCN.json
or
  <split>/complete/<synset>/<id>.*      <split>/partial/<synset>/<id>[_<view>].*   <split>.list
Without the list, every shape in the directories is used. The LMDB training files of the PCN
authors are not read."""

    def shapes(self) -> list[ShapeRecord]:
        split = self.split
        if split == "val" and (self.directory / "valid").is_dir():
            split = "valid"
        base = self.directory / split
        if not (base / "complete").is_dir() or not (base / "partial").is_dir():
            raise self.make_layout_error(f"has no {split}/complete and {split}/partial")
        completes = {
            _get_key(path): str(path) for path in glob_non_hidden(base, "complete/*/*.p[cl][dy]")
        }
        views: dict[str, list[str]] = defaultdict(list)
        for directory in glob_non_hidden(base, "partial/*"):
            for path in glob_non_hidden(directory, "*/*.pcd"):
                views[f"{directory.name}/{path.parent.name}"].append(str(path))
            for path in glob_non_hidden(directory, "*.p[cl][dy]"):
                has_no_view_suffix = _get_key(path) in completes or "_" not in path.stem
                views[
                    _get_key(path) if has_no_view_suffix else _get_key(path).rpartition("_")[0]
                ].append(str(path))

        shapes = []
        for key in self._read_split_list(split) or sorted(completes.keys() | views.keys()):
            for part, available in (("complete", completes), ("partial", views)):
                if key not in available:
                    raise InputError(f"{base / part / key}: is missing from the {split} set")
            view_paths = views[key] if split == "train" else views[key][:1]
            if (
                split != "train"
                and Path(view_paths[0]).stem.isdigit()
                and int(Path(view_paths[0]).stem) in range(1, 8)
            ):
                raise InputError(
                    f"{base / 'partial' / key / '00.pcd'}: is missing from the {split} set"
                )
            shapes.append(
                ShapeRecord(
                    key, get_category_name(key.partition("/")[0]), completes[key], tuple(view_paths)
                )
            )
        return shapes

    def list_all_categories(self, shapes: list[ShapeRecord]) -> set[str]:
        paths = glob_non_hidden(self.directory, "*/complete/*")
        return {get_category_name(path.name) for path in paths if path.is_dir()}

    def _read_split_list(self, split: str) -> list[str]:
        if (path := self.directory / f"{split}.list").exists():
            return read_lines(path)
        if (path := self.directory / "PCN.json").exists():
            with wrap_read_errors(path, "PCN list"):
                return [
                    f"{group['taxonomy_id']}/{name}"
                    for group in read_json(path)
                    for name in group[self.split]
                ]
        return []


def _get_key(path: Path) -> str:
    return f"{path.parent.name}/{path.stem}"
