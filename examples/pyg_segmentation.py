"""PointNet++ part segmentation, written with PyG's API alone. patch_pyg() supplies the kernels."""

import torch
from per_point import add_leg_labels
from torch import Tensor
from torch_geometric.nn import MLP, PointNetConv, fps, knn_interpolate, radius
from toy import compute_accuracy, make_furniture_clouds, train_classifier

from lndm_pyg.ops import patch_pyg


class PointNet2(torch.nn.Module):
    def __init__(self, class_count: int = 2) -> None:
        super().__init__()
        self.convs = torch.nn.ModuleList(
            PointNetConv(MLP(channels), add_self_loops=False)
            for channels in ([3 + 3, 32, 32], [32 + 3, 64, 64])
        )
        self.decoders = torch.nn.ModuleList(
            [MLP([64 + 32, 64, 32]), MLP([32 + 3, 32, class_count])]
        )

    def forward(self, pos: Tensor, batch: Tensor) -> Tensor:
        x, skips = pos, []
        for conv, r in zip(self.convs, (0.2, 0.4), strict=True):
            skips.append((x, pos, batch))
            indices = fps(pos, batch, ratio=0.25)
            edges = radius(pos, pos[indices], r, batch, batch[indices], max_num_neighbors=32)
            x = conv((x, None), (pos, pos[indices]), edges.flip(0))
            pos, batch = pos[indices], batch[indices]
        for decoder, (skip_x, skip_pos, skip_batch) in zip(self.decoders, skips[::-1], strict=True):
            x = knn_interpolate(x, pos, skip_pos, batch, skip_batch)
            x, pos, batch = decoder(torch.cat([x, skip_x], 1)), skip_pos, skip_batch
        return x


if __name__ == "__main__":
    patch_pyg()
    torch.manual_seed(0)
    training, test = ([*map(add_leg_labels, make_furniture_clouds(64, seed))] for seed in (0, 1))
    model = PointNet2()
    train_classifier(model, training, epochs=10)
    print(f"accuracy {compute_accuracy(model, test):.2f}")
