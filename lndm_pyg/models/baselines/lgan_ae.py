"""The autoencoder of Achlioptas et al., "Learning Representations and Generative Models for 3D
Point Clouds" (ICML 2018)."""

from torch.nn import Linear, ReLU, Sequential
from torch_geometric.data import Data

from lndm_pyg.models.base import CompletionNetwork, Prediction
from lndm_pyg.models.extractor import max_pool
from lndm_pyg.models.inputs import dense_input
from lndm_pyg.nn import make_shared_mlp
from lndm_pyg.settings import PositiveInt, Settings


class LGANSettings(Settings):
    output_points: PositiveInt = 2048
    input_points: PositiveInt = 2048


class LGANAE(CompletionNetwork):
    """A PointNet encoder with a 128-dimensional code, and an MLP decoder."""

    def __init__(self, settings: LGANSettings | None = None) -> None:
        super().__init__()
        self.settings = settings = settings or LGANSettings()
        self.encoder = make_shared_mlp(3, 64, 128, 128, 256, 128)
        self.decoder = Sequential(
            Linear(128, 256),
            ReLU(),
            Linear(256, 256),
            ReLU(),
            Linear(256, 3 * settings.output_points),
        )

    def forward(self, data: Data) -> Prediction:
        code = max_pool(self.encoder(dense_input(data, self.settings.input_points, self.training)))
        return Prediction([self.decoder(code).float().unflatten(1, (-1, 3))])
