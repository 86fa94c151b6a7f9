"""How a dataset converts its files to samples."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from lndm_pyg.geometry import UpSetting
from lndm_pyg.settings import PositiveInt, Settings, WrapScalar

InputSource = Literal["given", "scan", "crop"]
SplitKey = Literal["geometry", "name"]
Task = Literal["whole", "gap"]
_MissingFraction = Annotated[float, Field(gt=0, lt=1)]


class DataSettings(Settings):
    """The keyword arguments of :class:`CompletionDataset`. Each dataset has its own defaults."""

    categories: Annotated[tuple[str, ...], WrapScalar] = ()
    partial: InputSource = "given"
    predict: Task = "whole"
    missing: Annotated[tuple[_MissingFraction, ...], WrapScalar] = (0.25,)
    crop_points: PositiveInt = 2048
    input_points: PositiveInt = 2048
    shape_points: PositiveInt = 16_384
    views: PositiveInt = 8
    up: UpSetting = "y"
    reference: str | None = None
    meshes: PositiveInt | None = None
    split_by: SplitKey = "geometry"

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if len(self.missing) not in (1, 2):
            raise ValueError(f"missing must be one fraction or a range, not {self.missing}")
        if self.predict == "gap" and self.partial != "crop":
            raise ValueError("predict = 'gap' requires partial = 'crop'")
        return self
