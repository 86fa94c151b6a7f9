"""A network for scans in any pose: an LNDFL encoder, a transformer, and five heads."""

import math
from typing import Annotated, Any, ClassVar, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn import GELU, LayerNorm, Linear, ModuleList, Sequential
from torch.nn.functional import binary_cross_entropy_with_logits, normalize
from torch_geometric.data import Batch, Data

from lndm_pyg.losses import (
    LossSettings,
    compute_occupancy_loss,
    compute_seed_loss,
    compute_surface_losses,
)
from lndm_pyg.models.attention import HEAD_CHANNELS
from lndm_pyg.models.base import CompletionNetwork, Prediction, TrainingTask
from lndm_pyg.models.decoding import (
    DISC_TERM_COUNT,
    UpsampleBlock,
    bound_disc_coefficients,
    sample_discs,
)
from lndm_pyg.models.extractor import Level
from lndm_pyg.models.inputs import dense_input, get_ptr
from lndm_pyg.models.rotary import (
    FourierEmbedding,
    OccupancyHead,
    RotaryPhases,
    RotaryTransformerLayer,
    make_directions,
    normalize_rms,
)
from lndm_pyg.nn import LNDFL
from lndm_pyg.ops import dense_knn_graph, find_nearest, make_uniform_ptr
from lndm_pyg.settings import PositiveInt, Settings

_HINT_CHANNELS = 10
_DISC_CHANNELS = (3, 3, 1)  # An offset, a normal and a confidence logit.
_CONTEXT_CHANNELS = 16
_GAP_PRIOR = 2.5  # The log-odds that a training scan is not whole.


class SurfaceSettings(Settings):
    input_points: PositiveInt = 512
    centers: PositiveInt = 192  # Input points with features from the first LNDFL layer.
    tokens: PositiveInt = 64  # Centers that become transformer tokens.
    seeds: PositiveInt = 96  # Learned tokens, which move to the unseen surface.
    point_width: PositiveInt = 64
    width: Annotated[PositiveInt, Field(multiple_of=HEAD_CHANNELS)] = 128
    stages: PositiveInt = 2  # Each stage moves the tokens once.
    depth: PositiveInt = 3  # Transformer layers per stage.
    splits: PositiveInt = 4  # Discs per token.
    disc_points: PositiveInt = 32  # Output points per disc. Training samples a quarter of them.

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if not self.tokens <= self.centers <= self.input_points:
            raise ValueError("tokens <= centers <= input_points is required")
        return self


class _Encoder(torch.nn.Module):
    """Two LNDFL layers on prefixes of a cloud in farthest-point order."""

    def __init__(self, settings: SurfaceSettings) -> None:
        super().__init__()
        self.center_count, self.token_count = settings.centers, settings.tokens
        self.point_layer = LNDFL(0, settings.point_width)
        self.center_layer = LNDFL(settings.point_width, settings.width)
        self.embedding = FourierEmbedding(settings.point_width)

    def forward(self, pos: Tensor, is_repeat: Tensor) -> tuple[Level, Tensor]:
        """Map ``pos [B, N, 3]`` to the centers and to the tokens ``[B, tokens, width]``."""
        # A small cloud repeats its points. Move the repeats away, so that neighbors are distinct.
        search_pos = pos + 100 * is_repeat.unsqueeze(2)
        centers, tokens = pos[:, : self.center_count], pos[:, : self.token_count]
        # Neighbor offsets are small, so positions are scaled to the magnitude of the features.
        x = self.point_layer(
            None,
            (24 * pos.flatten(0, 1), 24 * centers.flatten(0, 1)),
            dense_knn_graph(search_pos, centers, 16),
        )
        center_x = normalize_rms(x).unflatten(0, centers.shape[:2])
        x = center_x + self.embedding(centers)
        x = self.center_layer(
            (x.flatten(0, 1), x[:, : self.token_count].flatten(0, 1)),
            (12 * centers.flatten(0, 1), 12 * tokens.flatten(0, 1)),
            dense_knn_graph(search_pos[:, : self.center_count], tokens, 8),
        )
        return Level(center_x, centers), 0.5 * normalize_rms(x).unflatten(0, tokens.shape[:2])


class _DiscHead(torch.nn.Module):
    """Decodes each point to a quadratic disc, with a normal and a confidence at each position."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.hidden = Sequential(LayerNorm(channels), Linear(channels, 2 * channels), GELU())
        self.coefficients = Linear(2 * channels, DISC_TERM_COUNT * sum(_DISC_CHANNELS))
        self.context = Linear(2 * channels, _CONTEXT_CHANNELS)
        self.scan_features = Linear(3, _CONTEXT_CHANNELS, bias=False)
        self.correction = Linear(_CONTEXT_CHANNELS, 1)

    def forward(
        self, parents: Level, disc_points: int, data: Data
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return points and normals ``[B, N, 3]``, and confidence logits ``[B, N]``."""
        hidden = self.hidden(parents.x)
        coefficients = self.coefficients(hidden).float().unflatten(2, (DISC_TERM_COUNT, -1))
        coefficients = torch.cat(
            [bound_disc_coefficients(coefficients[..., :3]), coefficients[..., 3:]], 3
        )
        offsets, normals, logits = sample_discs(coefficients, disc_points, self.training).split(
            _DISC_CHANNELS, 3
        )
        points = offsets + parents.pos.unsqueeze(1)
        # A point's exact offset from the scan is strong evidence: next to a scanned surface, a
        # distant point is wrong.
        flat = points.detach().flatten(0, 2)
        ptr = make_uniform_ptr(len(points), points.shape[1:3].numel())
        to_scan = (
            data.pos.detach().float()[find_nearest(flat, data.pos, ptr, get_ptr(data))[0]] - flat
        ).view_as(points)
        height = (to_scan * normalize(normals.detach(), dim=3)).sum(3)
        features = (torch.stack([to_scan.norm(dim=3), height, height.abs()], 3) * 15).tanh() * 4
        logits = logits + self.correction(
            (self.context(hidden).unsqueeze(1) + self.scan_features(features)).relu()
        )
        return points.flatten(1, 2), normals.flatten(1, 2), 2 * logits.flatten(1).float()


class SurfaceNet(CompletionNetwork):
    """Moves input tokens and learned tokens onto the surface, and decodes discs from each.

    It takes a ``Batch`` with ``pos [N, 3]`` and optional ``hints [B, 10]`` (see
    :class:`~lndm_pyg.transforms.Normalizer`). It predicts points, normals, confidences,
    occupancy, and whether the scan is already whole.
    """

    query_pos: Tensor
    recipe_defaults: ClassVar[dict[str, Any]] = {
        "frame": "estimated",
        "batch_size": 16,
        "optimiser": {
            "name": "muon",
            "rate": 0.004,
            "weight_decay": 0.05,
            "schedule": "linear",
            "max_gradient_norm": 2.0,
        },
        "loss": {"chamfer_scale": 1.0, "query_points": 128},
    }
    size_presets: ClassVar[dict[str, Any]] = {
        "large": {
            "network": {
                "width": 320,
                "stages": 3,
                "input_points": 2048,
                "centers": 512,
                "tokens": 128,
                "seeds": 192,
                "point_width": 96,
                "splits": 8,
                "disc_points": 16,
            },
            "batch_size": 64,
            "optimiser": {"rate": 0.002},
            "loss": {"query_points": 1024},
        }
    }

    def __init__(self, settings: SurfaceSettings | None = None) -> None:
        super().__init__()
        self.settings = settings = settings or SurfaceSettings()
        width, stages = settings.width, range(settings.stages)
        self.encoder = _Encoder(settings)
        self.condition = Linear(_HINT_CHANNELS, width, bias=False)
        self.query_tokens = torch.nn.Parameter(0.3 * torch.randn(settings.seeds, width))
        self.register_buffer("query_pos", 0.5 * make_directions(settings.seeds), persistent=False)
        self.phases = RotaryPhases(width // HEAD_CHANNELS, 16, 1.5, 24)
        self.embeddings = ModuleList(FourierEmbedding(width) for _ in stages)
        self.stages: Any = ModuleList(
            ModuleList(RotaryTransformerLayer(width) for _ in range(settings.depth)) for _ in stages
        )
        self.seed_heads = ModuleList(Linear(width, 3) for _ in stages)
        self.upsample = UpsampleBlock(
            width, settings.point_width, settings.splits, settings.point_width, 12
        )
        self.discs = _DiscHead(settings.point_width)
        self.occupancy = OccupancyHead(width)
        self.gap_evidence = Sequential(Linear(width, width), GELU(), Linear(width, 1))
        for parameter in self.gap_evidence[-1].parameters():  # Without labels, no scan is whole.
            torch.nn.init.zeros_(parameter)

    @classmethod
    def get_task_settings(cls, task: TrainingTask) -> dict[str, Any]:
        if task.predicts_gap:
            return {
                "input_points": 256,
                "centers": 128,
                "tokens": 32,
                "seeds": 32,
                "disc_points": 8,
            }
        return {}

    def generate(self, data: Data, num_points: int | None, remove_outliers: bool) -> Prediction:
        """Without ``remove_outliers``, as in a benchmark, all points are kept."""
        prediction = self(data)
        return prediction if remove_outliers else Prediction(prediction.stages)

    def forward(self, data: Data) -> Prediction:
        pos = dense_input(data, self.settings.input_points, self.training)
        sizes = get_ptr(data).diff().to(pos.device, non_blocking=True)
        centers, x = self.encoder(
            pos, torch.arange(pos.size(1), device=pos.device) >= sizes[:, None]
        )
        hints = data.hints if hasattr(data, "hints") else pos.new_zeros(len(pos), _HINT_CHANNELS)
        x = torch.cat([x, self.query_tokens.expand(len(x), -1, -1)], 1)
        x = x + self.condition(hints).unsqueeze(1)
        # The learned tokens start on a sphere, or on the ellipsoid inscribed in the box.
        query_pos = self.query_pos * (2 * hints[:, None, 6:9] + 1 - hints[:, None, 9:])
        seeds, stages = torch.cat([pos[:, : self.settings.tokens], query_pos], 1), []
        for embedding, layers, head in zip(
            self.embeddings, self.stages, self.seed_heads, strict=True
        ):
            anchors = seeds.detach() if self.training else seeds
            x, phases = x + embedding(anchors), self.phases(anchors)
            for layer in layers:
                x = layer(x, phases)
            tokens = normalize_rms(x)
            with torch.autocast(x.device.type, enabled=False):
                seeds = anchors + 0.1 * head(tokens)
            stages.append(seeds)

        children = self.upsample(Level(x, seeds), centers)
        disc_points = max(self.settings.disc_points // (4 if self.training else 1), 1)
        points, normals, logits = self.discs(children, disc_points, data)

        def occupancy(queries: Tensor, clouds: slice = slice(None)) -> Tensor:
            return self.occupancy(tokens[clouds], seeds[clouds].detach(), queries)

        # One token that sees a gap is enough, so the tokens' evidence is pooled by a soft maximum.
        evidence = 4 * self.gap_evidence(tokens).float().squeeze(2)
        whole_logits = math.log(evidence.size(1)) - evidence.logsumexp(1) - _GAP_PRIOR
        losses = {}
        if hasattr(data, "is_whole"):
            losses["whole"] = 0.5 * binary_cross_entropy_with_logits(whole_logits, data.is_whole)
        if hasattr(data, "queries"):  # In forward, where autocast and DDP apply.
            losses["occupancy"] = compute_occupancy_loss(
                occupancy(data.queries.view(len(x), -1, 3)), data
            )
        return Prediction([*stages, points], normals, logits, occupancy, losses, whole_logits)

    def compute_loss(
        self, prediction: Prediction, batch: Batch, settings: LossSettings, progress: float
    ) -> Tensor:
        assert prediction.normals is not None and prediction.confidence_logits is not None
        terms = compute_surface_losses(
            prediction.points, prediction.normals, prediction.confidence_logits, batch
        )
        return sum(terms.values(), compute_seed_loss(prediction.stages[:-1], batch))
