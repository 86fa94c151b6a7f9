"""Your own decoder on our extractor, trained and scored by our loop."""

import tempfile
from pathlib import Path

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import MLP

from lndm_pyg.datasets import write_furniture
from lndm_pyg.models import ScaleExtractor, dense_input
from lndm_pyg.training import load_recipe, run_experiment


class Network(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.extractor = ScaleExtractor((16, 32, 64, 64, 128), k=16, attention_layers=1)
        self.decoder = MLP([2 * 128, 256, 3 * 512], norm=None)

    def forward(self, data: Data) -> Tensor:
        """From a batch with ``pos [N, 3]`` to complete clouds ``[B, 512, 3]``."""
        features = self.extractor(dense_input(data, 256, random_start=self.training))
        return self.decoder(features.pooled).view(-1, 512, 3)


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as directory:
        write_furniture(Path(directory, "shapes"), 64)
        small = {"batch_size": 16, "validations": 1, "data": {"shape_points": 1024, "views": 4}}
        recipe = load_recipe("folder", Path(directory, "shapes"), epochs=20, **small)
        run_experiment(recipe, Path(directory, "run"), Network())
