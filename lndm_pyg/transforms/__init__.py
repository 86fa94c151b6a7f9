"""Transforms that create, degrade and normalize partial clouds.

Each one updates every per-point attribute and the target together with ``pos``.
"""

from lndm_pyg.transforms.attributes import (
    LABEL_KEYS,
    apply_frame,
    get_point_keys,
    get_up,
    select_points,
    set_up,
    to_float32,
)
from lndm_pyg.transforms.augment import Augment, AugmentSettings
from lndm_pyg.transforms.crop import CUBE_CORNERS, PFNET_VIEWPOINTS, Crop, Viewpoints
from lndm_pyg.transforms.degrade import (
    RandomFloorCut,
    RandomHoles,
    RandomNoise,
    RandomOcclusion,
    RandomOutliers,
    RandomScanLines,
    RandomSubsample,
    RandomUndersideCut,
    SampleFromTarget,
    SubsampleLabels,
)
from lndm_pyg.transforms.hints import RandomBox, RandomHintDropout
from lndm_pyg.transforms.normalizer import FrameName, NormalizedInput, Normalizer, NormalizeScan
from lndm_pyg.transforms.paired import Paired
from lndm_pyg.transforms.random import RandomCompose, RandomTransform, make_generator
from lndm_pyg.transforms.scan import VirtualScan, render_random_scans, render_scan
from lndm_pyg.transforms.sensor import SensorScan
from lndm_pyg.transforms.spatial import (
    RandomHeading,
    RandomMirror,
    RandomStretch,
    RandomTilt,
    RandomWarp,
)

__all__ = [
    "CUBE_CORNERS",
    "LABEL_KEYS",
    "PFNET_VIEWPOINTS",
    "Augment",
    "AugmentSettings",
    "Crop",
    "FrameName",
    "NormalizeScan",
    "NormalizedInput",
    "Normalizer",
    "Paired",
    "RandomBox",
    "RandomCompose",
    "RandomFloorCut",
    "RandomHeading",
    "RandomHintDropout",
    "RandomHoles",
    "RandomMirror",
    "RandomNoise",
    "RandomOcclusion",
    "RandomOutliers",
    "RandomScanLines",
    "RandomStretch",
    "RandomSubsample",
    "RandomTilt",
    "RandomTransform",
    "RandomUndersideCut",
    "RandomWarp",
    "SampleFromTarget",
    "SensorScan",
    "SubsampleLabels",
    "Viewpoints",
    "VirtualScan",
    "apply_frame",
    "get_point_keys",
    "get_up",
    "make_generator",
    "render_random_scans",
    "render_scan",
    "select_points",
    "set_up",
    "to_float32",
]
