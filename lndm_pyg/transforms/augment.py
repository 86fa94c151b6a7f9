"""The augmentation that a recipe's ``augment`` settings describe."""

from typing import Any

from lndm_pyg.settings import Fraction, Settings, parse_settings
from lndm_pyg.transforms.degrade import (
    RandomNoise,
    RandomOcclusion,
    RandomScanLines,
    RandomSubsample,
    SampleFromTarget,
)
from lndm_pyg.transforms.hints import RandomBox
from lndm_pyg.transforms.random import RandomCompose
from lndm_pyg.transforms.spatial import (
    RandomHeading,
    RandomMirror,
    RandomStretch,
    RandomTilt,
    RandomWarp,
)

# Each setting's transform, in the order of application.
_TRANSFORMS = {
    "whole": SampleFromTarget,
    "occlude": RandomOcclusion,
    "lines": RandomScanLines,
    "thin": RandomSubsample,
    "noise": RandomNoise,
    "warp": RandomWarp,
    "boxed": RandomBox,
    "stretch": RandomStretch,
    "mirror": RandomMirror,
    "tilt": RandomTilt,
    "turn": RandomHeading,
}


class AugmentSettings(Settings):
    """The probability of each transform, except ``stretch``, which is an amount."""

    stretch: Fraction = 0.0
    warp: Fraction = 0.0
    mirror: Fraction = 0.0
    turn: Fraction = 0.0
    tilt: Fraction = 0.0
    whole: Fraction = 0.0
    noise: Fraction = 0.0
    occlude: Fraction = 0.0
    lines: Fraction = 0.0
    thin: Fraction = 0.0
    boxed: Fraction = 0.0


class Augment(RandomCompose):
    """Compose the training augmentations, as in ``Augment(mirror=0.5, noise=0.3)``.

    Args:
        settings: A recipe's ``augment`` section.
        **overrides: Fields of :class:`AugmentSettings`.
    """

    def __init__(self, settings: AugmentSettings | None = None, **overrides: Any) -> None:
        settings = parse_settings(AugmentSettings, dict(settings or {}) | overrides, "augment.")
        super().__init__([create(getattr(settings, key)) for key, create in _TRANSFORMS.items()])
