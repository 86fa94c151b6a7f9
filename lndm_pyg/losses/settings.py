"""A recipe's ``loss`` section."""

from typing import Annotated, Literal

from pydantic import Field

from lndm_pyg.settings import NonNegativeFloat, PositiveFloat, PositiveInt, Settings


class LossSettings(Settings):
    squared: bool = True
    stage_weights: Literal["alpha", "equal"] = "alpha"
    # The weight of the adversarial term. Zero disables the discriminator.
    adversarial: Annotated[float, Field(ge=0, lt=1)] = 0.0
    # A squared distance is near 0.002 and the adversarial term near 0.7, which would dominate it.
    chamfer_scale: PositiveFloat = 50.0
    # Clip the adversarial gradient norm to this multiple of the Chamfer gradient norm.
    adversarial_limit: PositiveFloat = 0.1
    even: NonNegativeFloat = 0.0  # The weight of the Sinkhorn distance on the coarsest stage.
    target_points: PositiveInt | None = None  # Subsample training targets to this size, for speed.
    query_points: PositiveInt | None = None  # The same for occupancy queries.
