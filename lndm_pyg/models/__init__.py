"""Completion networks, and their weights files.

A network takes a PyG ``Batch`` with ``pos [N, 3]``, and returns a :class:`Prediction`.
"""

from lndm_pyg.models.backbone import Backbone
from lndm_pyg.models.base import (
    CompletionNetwork,
    Prediction,
    TrainingTask,
    unwrap_network,
    wrap_network,
)
from lndm_pyg.models.extractor import MultiScaleExtractor, ScaleExtractor
from lndm_pyg.models.inputs import dense_input, move_to_device
from lndm_pyg.models.paper import AttentionDiscriminator, LNDMNet, PaperSettings, PyramidGenerator
from lndm_pyg.models.predictor import Predictor
from lndm_pyg.models.refining import RefiningNet, RefiningSettings
from lndm_pyg.models.registry import (
    MODELS,
    build_model,
    describe_network,
    get_model_class,
    import_model,
    is_import_path,
    resolve_model_settings,
)
from lndm_pyg.models.surface import SurfaceNet, SurfaceSettings
from lndm_pyg.models.weights import (
    BEST_WEIGHTS_NAME,
    LAST_WEIGHTS_NAME,
    STARTER_PATH,
    compute_weights_checksum,
    load_weights,
    read_weights_metadata,
    resolve_weights_path,
    save_weights,
)

__all__ = [
    "BEST_WEIGHTS_NAME",
    "LAST_WEIGHTS_NAME",
    "MODELS",
    "STARTER_PATH",
    "AttentionDiscriminator",
    "Backbone",
    "CompletionNetwork",
    "LNDMNet",
    "MultiScaleExtractor",
    "PaperSettings",
    "Prediction",
    "Predictor",
    "PyramidGenerator",
    "RefiningNet",
    "RefiningSettings",
    "ScaleExtractor",
    "SurfaceNet",
    "SurfaceSettings",
    "TrainingTask",
    "build_model",
    "compute_weights_checksum",
    "dense_input",
    "describe_network",
    "get_model_class",
    "import_model",
    "is_import_path",
    "load_weights",
    "move_to_device",
    "read_weights_metadata",
    "resolve_model_settings",
    "resolve_weights_path",
    "save_weights",
    "unwrap_network",
    "wrap_network",
]
