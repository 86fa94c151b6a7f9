"""A DGCNN-style classifier: each layer finds its neighbors in the last layer's features."""

import torch
from torch import Tensor
from torch_geometric.nn import MLP
from toy import compute_accuracy, make_furniture_clouds, train_classifier

from lndm_pyg.nn import LNDFL, DynamicFusion
from lndm_pyg.ops import knn_graph


class Classifier(torch.nn.Module):
    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.convs = torch.nn.ModuleList([LNDFL(3, 32), LNDFL(32, 64)])
        self.norms = torch.nn.ModuleList([torch.nn.BatchNorm1d(32), torch.nn.BatchNorm1d(64)])
        self.pool = DynamicFusion(64)
        self.head = MLP([64, 64, num_classes])

    def forward(self, pos: Tensor, batch: Tensor) -> Tensor:
        x = pos
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = norm(conv(x, pos, knn_graph(x, 20, batch))).relu()
        return self.head(self.pool(x, batch))


if __name__ == "__main__":
    torch.manual_seed(0)
    model = Classifier(num_classes=2)
    train_classifier(model, make_furniture_clouds(64, seed=0), epochs=5)
    print(f"accuracy {compute_accuracy(model, make_furniture_clouds(32, seed=1)):.2f}")
