"""Your own network, dataset, transform, loss term and callback in our loop.

The command line takes the network too: lndm train folder --model own_network:Network
"""

import tempfile

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.nn import MLP, global_max_pool
from toy import make_furniture_clouds

from lndm_pyg.metrics import density_aware_chamfer_distance
from lndm_pyg.models import Prediction
from lndm_pyg.training import TrainingEvent, load_recipe, run_experiment
from lndm_pyg.transforms import RandomMirror


class Network(torch.nn.Module):
    def __init__(self, width: int = 128) -> None:  # Set it with --set network.width=256.
        super().__init__()
        self.encoder, self.decoder = MLP([3, 64, width]), MLP([-1, 256, 3 * 256], norm=None)

    def forward(self, data: Batch) -> Tensor:
        return self.decoder(global_max_pool(self.encoder(data.pos), data.batch)).view(-1, 256, 3)


def make_pairs(count: int, seed: int) -> list[Data]:
    """Any sequence of Data with pos and target is a dataset."""
    clouds = (data.pos for data in make_furniture_clouds(count, seed))
    return [Data(pos=pos[pos[:, 0] < 0], target=pos) for pos in clouds]


def compute_density_loss(prediction: Prediction, batch: Batch) -> Tensor:
    points, target = prediction.points, batch.target
    return 0.05 * density_aware_chamfer_distance(points, target, None, batch.target_batch, alpha=40)


def print_validation(event: TrainingEvent) -> None:
    if event.name == "validation":
        print(f"step {event.step}: F-score {event.values['val_f_score']:.3f}")


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as directory:
        run_experiment(
            load_recipe("folder", epochs=30, batch_size=16, validations=2, frame="dataset"),
            directory,
            Network(),
            datasets={
                "train": make_pairs(96, 0),
                "val": make_pairs(8, 1),
                "test": make_pairs(8, 2),
            },
            transform=RandomMirror(0.1),
            loss_term=compute_density_loss,
            callbacks=[print_validation],
        )
