"""PyG datasets that read each benchmark's own directory layout."""

from lndm_pyg.datasets.adapter import adapt_dataset
from lndm_pyg.datasets.base import SPLITS, CompletionDataset, ShapeRecord, hold_out
from lndm_pyg.datasets.completion3d import Completion3D
from lndm_pyg.datasets.duplicates import remove_duplicate_files
from lndm_pyg.datasets.folder import Folder
from lndm_pyg.datasets.kitti import KITTI
from lndm_pyg.datasets.modelnet import ModelNet
from lndm_pyg.datasets.mvp import MVP
from lndm_pyg.datasets.pcn import PCN
from lndm_pyg.datasets.pretraining import Pretraining
from lndm_pyg.datasets.projected55 import Projected55
from lndm_pyg.datasets.seeding import SeededDataset, SeededIndex, derive_seed, fork_seeded_rng
from lndm_pyg.datasets.settings import DataSettings
from lndm_pyg.datasets.shapenet55 import ShapeNet55
from lndm_pyg.datasets.shapenet_part import ShapeNetPart
from lndm_pyg.datasets.synthetic import FURNITURE_CATEGORIES, make_furniture_mesh, write_furniture

DATASETS: dict[str, type[CompletionDataset]] = {
    "pcn": PCN,
    "shapenet": ShapeNetPart,
    "shapenet55": ShapeNet55,
    "projected55": Projected55,
    "mvp": MVP,
    "completion3d": Completion3D,
    "kitti": KITTI,
    "modelnet": ModelNet,
    "folder": Folder,
    "pretrain": Pretraining,
}

__all__ = [
    "DATASETS",
    "FURNITURE_CATEGORIES",
    "KITTI",
    "MVP",
    "PCN",
    "SPLITS",
    "Completion3D",
    "CompletionDataset",
    "DataSettings",
    "Folder",
    "ModelNet",
    "Pretraining",
    "Projected55",
    "SeededDataset",
    "SeededIndex",
    "ShapeNet55",
    "ShapeNetPart",
    "ShapeRecord",
    "adapt_dataset",
    "derive_seed",
    "fork_seeded_rng",
    "hold_out",
    "make_furniture_mesh",
    "remove_duplicate_files",
    "write_furniture",
]
