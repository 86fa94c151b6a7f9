"""A label for each point, from the extractor as a backbone: which points are on a leg?"""

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import MLP
from toy import compute_accuracy, make_furniture_clouds, train_classifier

from lndm_pyg.models import Backbone


class Segmenter(torch.nn.Module):
    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.backbone = Backbone(channels=64, input_points=256)
        self.head = MLP([2 * 64, 64, num_classes])

    def forward(self, pos: Tensor, batch: Tensor) -> Tensor:
        per_point, per_cloud = self.backbone(pos, batch)
        return self.head(torch.cat([per_point, per_cloud[batch]], dim=1))


def add_leg_labels(data: Data) -> Data:
    """Label the points below the top's underside, the lowest height that many points have."""
    levels, counts = data.pos[:, 2].unique(return_counts=True)
    return Data(pos=data.pos, y=(data.pos[:, 2] < levels[counts > 15].min()).long())


if __name__ == "__main__":
    torch.manual_seed(0)
    training, test = ([*map(add_leg_labels, make_furniture_clouds(64, seed))] for seed in (0, 1))
    model = Segmenter(num_classes=2)
    train_classifier(model, training, epochs=6)
    print(f"accuracy {compute_accuracy(model, test):.2f}")
