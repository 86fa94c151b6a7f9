"""A PointNet++-style classifier: sample centers, pool their neighbors, and repeat."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch_geometric.nn import MLP, global_max_pool
from toy import compute_accuracy, make_furniture_clouds, train_classifier

from lndm_pyg.nn import LNDFL
from lndm_pyg.ops import fps, knn


class Classifier(torch.nn.Module):
    """``conv(in_channels, out_channels)`` makes a layer that is called like ``PointNetConv``."""

    def __init__(
        self, num_classes: int, conv: Callable[[int, int], torch.nn.Module] = LNDFL
    ) -> None:
        super().__init__()
        self.convs = torch.nn.ModuleList([conv(3, 64), conv(64, 128)])
        self.norms = torch.nn.ModuleList([torch.nn.BatchNorm1d(64), torch.nn.BatchNorm1d(128)])
        self.lift = MLP([128 + 3, 256], plain_last=False)
        self.head = MLP([256, 128, num_classes])

    def forward(self, pos: Tensor, batch: Tensor) -> Tensor:
        x = pos
        for conv, norm in zip(self.convs, self.norms, strict=True):
            indices = fps(pos, batch, ratio=0.25, random_start=self.training)
            edge_index = knn(pos, pos[indices], 32, batch, batch[indices]).flip(0)
            x = norm(conv((x, x[indices]), (pos, pos[indices]), edge_index)).relu()
            pos, batch = pos[indices], batch[indices]
        return self.head(global_max_pool(self.lift(torch.cat([x, pos], dim=1)), batch))


if __name__ == "__main__":
    torch.manual_seed(0)
    model = Classifier(num_classes=2)
    train_classifier(model, make_furniture_clouds(64, seed=0), epochs=5)
    print(f"accuracy {compute_accuracy(model, make_furniture_clouds(32, seed=1)):.2f}")
