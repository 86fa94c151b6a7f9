"""Layers for any PyG model. Importing them loads no trainer, reader or plotting library."""

from lndm_pyg.nn.attention import BiasedAttention
from lndm_pyg.nn.block import LNDFBlock
from lndm_pyg.nn.fusion import DynamicFusion
from lndm_pyg.nn.lndfl import LNDFL
from lndm_pyg.nn.norm import PointNorm, PointwiseSequential, make_shared_mlp, reset_child_parameters

__all__ = [
    "LNDFL",
    "BiasedAttention",
    "DynamicFusion",
    "LNDFBlock",
    "PointNorm",
    "PointwiseSequential",
    "make_shared_mlp",
    "reset_child_parameters",
]
