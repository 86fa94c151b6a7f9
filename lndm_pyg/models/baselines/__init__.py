"""Other authors' networks, written from their descriptions.

The defaults are the published sizes.
"""

from lndm_pyg.models.baselines.adapointr import AdaPoinTr, AdaPoinTrSettings
from lndm_pyg.models.baselines.capsule import CapsuleNet, CapsuleSettings
from lndm_pyg.models.baselines.grnet import GRNet, GRNetSettings
from lndm_pyg.models.baselines.lgan_ae import LGANAE, LGANSettings
from lndm_pyg.models.baselines.mstcn import MSTCN, MSTCNSettings
from lndm_pyg.models.baselines.pcn import PCN, PCNSettings
from lndm_pyg.models.baselines.pfnet import PFNet, PFNetSettings
from lndm_pyg.models.baselines.snowflake import SnowflakeNet, SnowflakeSettings

__all__ = [
    "LGANAE",
    "MSTCN",
    "PCN",
    "AdaPoinTr",
    "AdaPoinTrSettings",
    "CapsuleNet",
    "CapsuleSettings",
    "GRNet",
    "GRNetSettings",
    "LGANSettings",
    "MSTCNSettings",
    "PCNSettings",
    "PFNet",
    "PFNetSettings",
    "SnowflakeNet",
    "SnowflakeSettings",
]
