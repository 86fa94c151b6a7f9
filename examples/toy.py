"""Shared by the examples: synthetic chairs and tables, and a plain training loop."""

from collections.abc import Sequence

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from lndm_pyg.datasets import FURNITURE_CATEGORIES, make_furniture_mesh
from lndm_pyg.geometry import normalize_to_unit_sphere, sample_surface


def make_furniture_clouds(count: int, seed: int, points: int = 256) -> list[Data]:
    """Clouds in the unit sphere. ``y`` is 0 for a chair and 1 for a table."""
    rng, clouds = np.random.default_rng(seed), []
    for index in range(count):
        pos = sample_surface(
            make_furniture_mesh(FURNITURE_CATEGORIES[index % 2], rng).triangles, points, rng
        )
        pos = torch.tensor(normalize_to_unit_sphere(pos), dtype=torch.float32)
        clouds.append(Data(pos=pos, y=torch.tensor([index % 2])))
    return clouds


def train_classifier(
    model: torch.nn.Module, clouds: Sequence[Data], epochs: int, batch_size: int = 8
) -> None:
    """Train ``model(pos, batch)`` to give the logits of ``y``."""
    loader = DataLoader(clouds, batch_size, shuffle=True, drop_last=True)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, epochs * len(loader))
    model.train()
    for _ in range(epochs):
        for data in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(data.pos, data.batch), data.y).backward()
            optimizer.step()
            schedule.step()


@torch.no_grad()
def compute_accuracy(model: torch.nn.Module, clouds: Sequence[Data]) -> float:
    model.eval()
    is_correct = [
        model(data.pos, data.batch).argmax(1) == data.y for data in DataLoader(clouds, 32)
    ]
    return torch.cat(is_correct).float().mean().item()
