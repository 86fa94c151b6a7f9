import json

import pytest
import torch
from safetensors.torch import save_file
from support import TINY, make_ragged_batch
from torch_geometric.data import Batch, Data

from lndm_pyg.models import (
    MODELS,
    Backbone,
    Predictor,
    build_model,
    load_weights,
    read_weights_metadata,
    save_weights,
)
from lndm_pyg.models.extractor import max_pool
from lndm_pyg.models.patch_filter import remove_isolated_patches
from lndm_pyg.nn import LNDFBlock
from lndm_pyg.transforms import Normalizer


def make_batch(*clouds):
    return Batch.from_data_list([Data(pos=pos) for pos in clouds])


@pytest.mark.parametrize(("name", "millions"), [("pfnet", "76.6"), ("pcn", "6.86")])
def test_baselines_have_their_published_size(name, millions):
    with torch.device("meta"):
        count = sum(weight.numel() for weight in build_model(name).parameters())
    assert f"{count / 1e6:.3g}" == millions


@pytest.mark.parametrize("name", MODELS)
def test_any_batch_works_and_other_batch_items_do_not_matter(name):
    sizes = TINY["surface"] if name == "surface" else TINY.get(name, {}) | {"output_points": 256}
    network = build_model(name, **sizes)
    clouds = torch.rand(300, 3), torch.rand(5, 3), torch.ones(40, 3)
    sum(stage.sum() for stage in network(make_batch(clouds[0])).stages).backward()
    gradients = [
        weight.grad
        for key, weight in network.named_parameters()
        if not key.startswith(
            (
                "occupancy",
                "gap_evidence",
                "ranking",
                "discs.context",
                "discs.scan_",
                "discs.correction",
            )
        )
    ]
    assert all(gradient.isfinite().all() for gradient in gradients)
    with torch.no_grad():
        together = network.eval()(make_batch(*clouds)).points
        assert together.shape == (3, 256, 3)
        torch.testing.assert_close(
            together[1], network(Data(pos=clouds[1])).points[0], atol=1e-4, rtol=0
        )


def test_paper_model_has_papers_sizes():
    network = build_model("paper")
    assert [stage.size(1) for stage in network(make_batch(torch.rand(1536, 3))).stages] == [
        64,
        128,
        512,
    ]
    assert [layer.out_features for layer in network.generator.trunk] == [1024, 512, 256]
    assert [len(branch.attention) for branch in network.extractor.branches] == [4, 4, 4]


@pytest.mark.parametrize("count", [1, 1000, 40_000])
def test_default_model_gives_any_number_of_distinct_points(count):
    (points,) = (
        build_model("lndm", **TINY["lndm"]).eval()(make_batch(torch.rand(99, 3)), count).points
    )
    assert len(points.unique(dim=0)) == len(points) == count


@pytest.mark.parametrize("name", ["lndm", "surface", "paper"])
def test_models_compile_into_one_graph(name):
    network = build_model(name, **TINY[name]).eval()
    batch = make_batch(torch.rand(70, 3), torch.rand(9, 3))
    assert torch._dynamo.explain(network)(batch).graph_break_count == 0
    torch.testing.assert_close(
        torch.compile(network, fullgraph=True, backend="aot_eager")(batch).stages,
        network(batch).stages,
    )


def test_isolated_patches_are_removed():
    centers = torch.cat(
        [torch.rand(1, 95, 3), 10 * torch.arange(1.0, 6)[None, :, None].expand(1, 5, 3)], 1
    )
    kept = remove_isolated_patches(
        centers.repeat(1, 5, 1) + 0.01 * torch.rand(1, 500, 3), centers, 400
    )
    assert len(kept[0].unique(dim=0)) == 400
    assert kept.max() < 1.01


def test_max_pool():
    x = torch.randn(3, 17, 5)
    assert torch.equal(max_pool(x), x.amax(1))


def test_weights_round_trip_from_inside_wrappers(tmp_path):
    network, batch = build_model("paper", **TINY["paper"]).eval(), make_batch(torch.rand(70, 3))
    normalizer = Normalizer(frame="dataset", up="-y", center=(0.1, 0.2, 0.3), radius=0.5)
    save_weights(
        tmp_path / "w", Predictor(torch.nn.DataParallel(torch.compile(network)), normalizer, "gap")
    )
    loaded = load_weights(tmp_path / "w")
    assert (loaded.normalizer, loaded.task, loaded.network.settings) == (
        normalizer,
        "gap",
        network.settings,
    )
    assert torch.equal(loaded.network(batch).points, network(batch).points)


def test_invalid_weights_are_named_and_never_partially_loaded(weights_path, tmp_path):
    (tmp_path / "cut").write_bytes(weights_path.read_bytes()[:-100])
    torch.save({"a": torch.ones(1)}, tmp_path / "pickle")
    save_file({"a": torch.ones(1)}, tmp_path / "foreign")
    newer = read_weights_metadata(weights_path) | {"format_version": 99}
    save_file({"a": torch.ones(1)}, tmp_path / "newer", {"lndm-pyg": json.dumps(newer)})
    for name, cause in [
        ("cut", "not a readable weights"),
        ("pickle", "not a readable weights"),
        ("foreign", "was not saved by"),
        ("newer", "has format 99"),
        ("absent", "no such file"),
    ]:
        with pytest.raises(ValueError, match=f"{name}: {cause}"):
            load_weights(tmp_path / name)

    other = build_model("lndm", **TINY["lndm"] | {"seeds": 20})
    before = other.summary[0].weight.clone()
    with pytest.raises(ValueError, match="does not match"):
        load_weights(weights_path, other)
    assert torch.equal(other.summary[0].weight, before)


def test_backbone_gives_each_point_and_cloud_its_own_features():
    backbone, (pos, batch) = Backbone(16, input_points=64), make_ragged_batch([200, 3, 40])
    per_point, per_cloud = backbone(pos, batch)
    assert (per_point.shape, per_cloud.shape) == ((243, 16), (3, 16))
    (per_point.square().sum() + per_cloud.square().sum()).backward()
    assert all(weight.grad is not None for weight in backbone.parameters())
    per_point, per_cloud = backbone.eval()(pos, batch)
    torch.testing.assert_close(backbone(pos[203:]), (per_point[203:], per_cloud[2:]))
    assert len(per_point[:200].unique(dim=0)) == 200


@pytest.mark.parametrize("name", ["lndm", "paper", "pcn"])
def test_sync_batch_norm_conversion_preserves_output(name):
    network = build_model(name, **TINY.get(name, {"output_points": 64, "input_points": 32})).eval()
    batch = make_batch(torch.rand(70, 3), torch.rand(50, 3))
    expected = network(batch).points
    converted = torch.nn.SyncBatchNorm.convert_sync_batchnorm(network).eval()
    torch.testing.assert_close(converted(batch).points, expected)


def test_corrupt_weights_are_rejected(weights_path, tmp_path):
    contents = bytearray(weights_path.read_bytes())
    contents[-20_000:-10_000] = bytes(10_000)
    (tmp_path / "corrupt").write_bytes(contents)
    with pytest.raises(ValueError, match="corrupt: is corrupt"):
        load_weights(tmp_path / "corrupt")


def test_pfnet_has_published_scales():
    with torch.device("meta"):
        assert build_model("pfnet").settings.scales == (2048, 1024, 512)


@pytest.mark.parametrize("name", TINY)
def test_reset_parameters_equals_new_model(name):
    networks = [torch.manual_seed(seed) and build_model(name, **TINY[name]) for seed in (0, 1)]
    torch.manual_seed(0)
    networks[1].reset_parameters()
    torch.testing.assert_close(networks[1].state_dict(), networks[0].state_dict())


def test_backbone_reads_features_and_resets():
    backbone, (pos, batch) = Backbone(16, 32, in_channels=2), make_ragged_batch([50, 20])
    x = torch.rand(70, 2, requires_grad=True)
    backbone(pos, batch, x)[0].square().sum().backward()
    assert x.grad.any(1).float().mean() > 0.9
    with pytest.raises(ValueError, match="in_channels is 2, but x has shape None"):
        backbone(pos, batch)
    before = [weight.clone() for weight in backbone.parameters()]
    backbone.reset_parameters()
    assert not any(
        torch.equal(old, new)
        for old, new in zip(before, backbone.parameters(), strict=True)
        if old.dim() > 1 and old.any()
    )


def test_ragged_block_exports_for_any_cloud_sizes():
    block, size = LNDFBlock(4, 8, k=6).eval(), {0: torch.export.Dim.AUTO}
    first, second = (
        (torch.randn(sum(sizes), 4), *make_ragged_batch(sizes)) for sizes in ([40, 25], [9, 70, 3])
    )
    program = torch.export.export(block, first, dynamic_shapes=(size, size, size), strict=False)
    torch.testing.assert_close(program.module()(*second), block(*second))
