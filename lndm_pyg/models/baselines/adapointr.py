"""Yu et al., "AdaPoinTr: Diverse Point Cloud Completion with Adaptive Geometry-Aware
Transformers" (TPAMI 2023)."""

import math
from typing import Annotated, Any, ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn import LeakyReLU, Linear, ModuleList
from torch_geometric.data import Batch, Data

from lndm_pyg.losses import LossSettings, compute_whole_target_loss
from lndm_pyg.metrics import compute_nearest_offsets, reduce_chamfer
from lndm_pyg.models.attention import HEAD_CHANNELS
from lndm_pyg.models.base import CompletionNetwork, Prediction, TrainingTask
from lndm_pyg.models.baselines.common import SMALL_SCHEDULE, find_dense_neighbors
from lndm_pyg.models.baselines.pointr_blocks import EdgeLayer, TransformerBlock, make_gelu_mlp
from lndm_pyg.models.extractor import max_pool
from lndm_pyg.models.inputs import dense_input, split_points
from lndm_pyg.nn import PointNorm, PointwiseSequential
from lndm_pyg.ops import find_knn, make_uniform_ptr, resample
from lndm_pyg.settings import PositiveInt, Settings, merge_dicts

_GRAPH_NEIGHBORS = 8


class AdaPoinTrSettings(Settings):
    output_points: PositiveInt = 16_384
    input_points: PositiveInt = 2048
    keep_input: bool = True  # False for a gap: no query then starts on the input.
    centers: tuple[PositiveInt, PositiveInt] = (512, 256)
    queries: PositiveInt = 512
    width: Annotated[PositiveInt, Field(multiple_of=HEAD_CHANNELS)] = 384
    global_width: Annotated[PositiveInt, Field(multiple_of=4)] = 1024
    depths: tuple[PositiveInt, PositiveInt] = (6, 8)  # Of the encoder and the decoder.
    k: PositiveInt = 16

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if not self.centers[1] <= self.centers[0] <= self.input_points:
            raise ValueError("centers must decrease, and be at most input_points")
        return self


class AdaPoinTr(CompletionNetwork):
    """A transformer from the input's centers to adaptive queries, with a denoising task."""

    published_epochs = 600
    recipe_defaults: ClassVar[dict[str, Any]] = {
        "batch_size": 16,
        "optimiser": {
            "rate": 1e-4,
            "weight_decay": 5e-4,
            "max_gradient_norm": 10.0,
            "schedule": "exponential",
            "steps": [[1.0, 0.9 ** (600 / 21)]],
        },
        "loss": {"squared": False},
    }
    size_presets: ClassVar[dict[str, Any]] = {
        "small": merge_dicts(
            SMALL_SCHEDULE,
            {
                "network": {
                    "input_points": 512,
                    "centers": [128, 64],
                    "queries": 64,
                    "width": 128,
                    "global_width": 256,
                    "depths": [2, 2],
                    "k": 8,
                },
                "optimiser": {"rate": 0.001},
            },
        )
    }

    def __init__(self, settings: AdaPoinTrSettings | None = None) -> None:
        super().__init__()
        self.settings = settings = settings or AdaPoinTrSettings()
        width, wide = settings.width, settings.global_width
        self.embed = Linear(3, 8)
        self.edge_layers = ModuleList(
            EdgeLayer(a, b, has_norm=True) for a, b in ((8, 32), (32, 64), (64, 64), (64, 128))
        )
        self.tokens = make_gelu_mlp(128, wide // 2, width)
        self.position = make_gelu_mlp(3, 128, width)
        self.encoder, self.decoder = (
            ModuleList(TransformerBlock(width, index == 0, is_decoder) for index in range(depth))
            for depth, is_decoder in zip(settings.depths, (False, True), strict=True)
        )
        self.code = make_gelu_mlp(width, wide, wide)
        self.coarse = make_gelu_mlp(wide, wide, 3 * settings.queries)
        self.ranking = make_gelu_mlp(3, wide // 4, wide // 4, 1)
        self.query = make_gelu_mlp(wide + 3, wide, wide, width)
        self.lift = PointwiseSequential(
            Linear(width, wide), PointNorm(wide), LeakyReLU(0.2), Linear(wide, wide)
        )
        self.reduce = Linear(wide + width + 3, width)
        self.child_count = math.ceil(settings.output_points / settings.queries)
        self.offsets = make_gelu_mlp(2 * width, wide // 2, 3 * self.child_count)

    @classmethod
    def get_task_settings(cls, task: TrainingTask) -> dict[str, Any]:
        return super().get_task_settings(task) | {"keep_input": not task.predicts_gap}

    def _encode(self, pos: Tensor) -> tuple[Tensor, Tensor]:
        """Return the tokens and their positions, for ``pos [B, N, 3]`` in FPS order."""
        x, (first, second) = self.embed(pos), self.settings.centers
        for layer, count in zip(self.edge_layers, (None, first, first, second), strict=True):
            indices = find_dense_neighbors(pos, pos[:, :count], self.settings.k)
            x, pos = layer(x, x[:, :count], indices), pos[:, :count]
        x = self.tokens(x) + self.position(pos)
        indices = find_dense_neighbors(pos, pos, _GRAPH_NEIGHBORS)
        for block in self.encoder:
            x = block(x, x.size(1), indices)
        return x, pos

    def _sample_noisy_centers(self, scan: Tensor, data: Data) -> Tensor:
        count = max(self.settings.queries // 8, 1)
        if not self.settings.keep_input:  # The input is far from a gap, so use the gap itself.
            scan = data.target[resample(data.target, data.target_ptr, count, random_start=True)]
        return scan[:, :count] + (0.01 * torch.randn_like(scan[:, :count])).clamp(-0.05, 0.05)

    def _compute_denoising_loss(self, centers: Tensor, points: Tensor, data: Data) -> Tensor:
        ptr = make_uniform_ptr(*centers.shape[:2])
        indices = find_knn(
            data.target, centers.flatten(0, 1), data.target_ptr, ptr, self.child_count
        )
        target = data.target[torch.where(indices < 0, indices[:, :1], indices).flatten()]
        ptr = ptr * self.child_count
        distances = reduce_chamfer(
            compute_nearest_offsets(points.flatten(0, 1), target, ptr, ptr), False
        )
        return 0.5 * (distances * data.scale if "scale" in data else distances).mean()

    def forward(self, data: Data) -> Prediction:
        count = self.settings.queries
        scan = dense_input(data, self.settings.input_points, self.training)
        memory, memory_pos = self._encode(scan)
        code = max_pool(self.code(memory))
        centers = self.coarse(code).float().view(-1, count, 3)
        if self.settings.keep_input:
            centers = torch.cat([centers, scan[:, : count // 2]], 1)
            # The published sigmoid is monotonic, and the ranking gets no gradient.
            centers = centers.gather(
                1, self.ranking(centers).topk(count, 1).indices.expand(-1, -1, 3)
            )
        is_denoising = self.training and hasattr(data, "target_ptr")
        pos = (
            torch.cat([centers, self._sample_noisy_centers(scan, data)], 1)
            if is_denoising
            else centers
        )

        def repeat_for_queries(vector: Tensor) -> Tensor:
            return vector.unsqueeze(1).expand(-1, pos.size(1), -1)

        x = self.query(torch.cat([repeat_for_queries(code), pos], 2))
        # Every query sees the first `count` alone, so no noisy query affects the output.
        indices, memory_indices = (
            find_dense_neighbors(points, pos, _GRAPH_NEIGHBORS) for points in (centers, memory_pos)
        )
        for block in self.decoder:
            x = block(x, count, indices, memory, memory_indices)
        x = self.reduce(
            torch.cat([repeat_for_queries(max_pool(self.lift(x[:, :count]))), x, pos], 2)
        )
        points = split_points(
            pos, self.offsets(torch.cat([repeat_for_queries(max_pool(x[:, :count])), x], 2))
        )
        size, losses = count * self.child_count, {}
        if is_denoising:
            losses["denoising"] = self._compute_denoising_loss(
                pos[:, count:], points[:, size:], data
            )
        return Prediction([centers, points[:, :size]], losses=losses)

    def compute_loss(
        self, prediction: Prediction, batch: Batch, settings: LossSettings, progress: float
    ) -> Tensor:
        return compute_whole_target_loss(prediction.stages, batch, settings)
