"""Compare LNDFL with PointNetConv and EdgeConv in one classifier, on ModelNet meshes."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import torch
from pointnet2_classifier import Classifier
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import MLP, EdgeConv, PointNetConv
from torch_geometric.typing import PairTensor
from toy import compute_accuracy, train_classifier

from lndm_pyg.cli import run_script
from lndm_pyg.datasets import ModelNet
from lndm_pyg.nn import LNDFL, DynamicFusion


class EdgeConvWithPositions(torch.nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.conv = EdgeConv(MLP([2 * (in_channels + 3), out_channels, out_channels], norm=None))

    def forward(self, x: PairTensor, pos: PairTensor, edge_index: Tensor) -> Tensor:
        return self.conv(tuple(torch.cat(pair, 1) for pair in zip(x, pos, strict=True)), edge_index)


# The peers' networks are linear, ReLU, linear, as LNDFL's is.
LAYERS: dict[str, Callable[[int, int], torch.nn.Module]] = {
    "LNDFL": LNDFL,
    "LNDFL, max alone": lambda in_channels, out_channels: LNDFL(
        in_channels, out_channels, DynamicFusion(out_channels, 1.0)
    ),
    "LNDFL, mean alone": lambda in_channels, out_channels: LNDFL(
        in_channels, out_channels, DynamicFusion(out_channels, 0.0)
    ),
    "PointNetConv": lambda in_channels, out_channels: PointNetConv(
        MLP([in_channels + 3, out_channels, out_channels], norm=None), add_self_loops=False
    ),
    "EdgeConv": EdgeConvWithPositions,
}


def load_labeled_clouds(shapes: ModelNet, points: int) -> list[Data]:
    """The cache holds each mesh as random surface points, so any prefix is a uniform sample."""
    return [
        Data(pos=torch.tensor(shapes.cache.read_cloud(index, 0)[:points]), y=torch.tensor([label]))
        for index, label in enumerate(shapes.labels)
    ]


def main(
    data: Path, /, *, epochs: int = 8, seeds: int = 3, points: int = 256, only: str | None = None
) -> None:
    """DATA is a ModelNet directory. Times are CPU times, with sampling and searches included."""
    splits = ModelNet(data, "train"), ModelNet(data, "test")
    training, test = (load_labeled_clouds(split, points) for split in splits)
    num_classes = len(splits[0].categories)
    train_classifier(
        Classifier(num_classes), training[:4], epochs=1, batch_size=2
    )  # Loads the kernels.
    print("| Layer | Accuracy, % | Each seed | Seconds |\n| --- | --: | --: | --: |")
    for name in [only] if only else LAYERS:
        scores, times = [], []
        for seed in range(seeds):
            torch.manual_seed(seed)
            model, start = Classifier(num_classes, LAYERS[name]), time.process_time()
            train_classifier(model, training, epochs, batch_size=min(32, len(training)))
            times.append(time.process_time() - start)
            scores.append(100 * compute_accuracy(model, test))
        per_seed = ", ".join(f"{score:.1f}" for score in scores)
        print(f"| {name} | {fmean(scores):.1f} | {per_seed} | {fmean(times):.0f} |", flush=True)


if __name__ == "__main__":
    run_script(main)
