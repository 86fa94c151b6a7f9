"""ShapeNet-55 and ShapeNet-34 (Yu et al., ICCV 2021)."""

from typing import Any, ClassVar

from lndm_pyg.datasets.base import CompletionDataset, ShapeRecord, hold_out
from lndm_pyg.datasets.lists import read_lines
from lndm_pyg.datasets.synsets import get_category_name
from lndm_pyg.transforms import CUBE_CORNERS, Viewpoints


class ShapeNet55(CompletionDataset):
    """41,952 training and 10,518 test shapes of 8192 points, from Yu et al. (ICCV 2021).

    Training removes a fraction in the range ``missing`` (0.25 to 0.75), from any direction. The
    test split crops each shape from 8 corners at 3 difficulties: the range's ends and its middle.
    See :class:`CompletionDataset` for the arguments.
    """

    layout = """\
  train.txt    test.txt    shapenet_pc/<synset>-<id>.npy
shapenet_pc may also be next to the directory with the lists, as it is for ShapeNet-34."""
    protocol = "difficulties"
    defaults: ClassVar[dict[str, Any]] = {
        "partial": "crop",
        "missing": (0.25, 0.75),
        "crop_points": 8192,
    }
    crop_task = "whole"

    def shapes(self) -> list[ShapeRecord]:
        list_path = self.directory / ("test.txt" if self.split == "test" else "train.txt")
        parents = self.directory, self.directory.parent, self.directory.parent / "ShapeNet55"
        candidates = (parent / "shapenet_pc" for parent in parents)
        cloud_directory = next((path for path in candidates if path.is_dir()), None)
        if cloud_directory is None or not list_path.exists():
            missing_name = "shapenet_pc" if cloud_directory is None else list_path.name
            raise self.make_layout_error(f"has no {missing_name}")
        shapes = [
            ShapeRecord(
                name.removesuffix(".npy"),
                get_category_name(name.partition("-")[0]),
                f"{cloud_directory}/{name}",
            )
            for name in read_lines(list_path)
        ]
        return shapes if self.split == "test" else hold_out(shapes, self.split, fraction=0.02)

    def list_all_categories(self, shapes: list[ShapeRecord]) -> set[str]:
        paths = (self.directory / name for name in ("train.txt", "test.txt"))
        names = (name for path in paths if path.exists() for name in read_lines(path))
        return {get_category_name(name.partition("-")[0]) for name in names}

    @property
    def difficulties(self) -> list[float]:
        """The missing fractions of the test protocol. Empty for other splits and inputs."""
        if self.split != "test" or self.settings.partial != "crop":
            return []
        low, high = self.settings.missing[0], self.settings.missing[-1]
        return sorted({low, (low + high) / 2, high})

    @property
    def samples_per_shape(self) -> int:
        return len(self.difficulties) * len(CUBE_CORNERS) or 1

    def get_difficulty(self, index: int) -> float:
        return self.get_crop_options(self.indices()[index] % self.samples_per_shape)[0][0]

    def get_name(self, index: int) -> str:
        name = super().get_name(index)
        if len(self.difficulties) > 1:
            name += f"_missing{100 * self.get_difficulty(index):g}"
        return f"{name}_corner{self.indices()[index] % 8}" if self.difficulties else name

    def get_crop_options(self, variant: int) -> tuple[tuple[float, float], Viewpoints | None]:
        if not self.difficulties:
            return super().get_crop_options(variant)[0], None
        level, corner = divmod(variant, len(CUBE_CORNERS))
        return (self.difficulties[level], self.difficulties[level]), [CUBE_CORNERS[corner]]
