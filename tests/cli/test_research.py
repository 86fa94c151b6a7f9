"""A researcher's own network, predictions and comparisons."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import support
import torch
from PIL import Image
from torch_geometric.data import Data

from lndm_pyg import Completer
from lndm_pyg.evaluation import evaluate
from lndm_pyg.io import read_cloud, write_cloud
from lndm_pyg.models import load_weights, registry
from lndm_pyg.training import load_recipe, run_experiment, run_study, train

NETWORK_SOURCE = """
import torch
from torch_geometric.nn import MLP, global_max_pool
from lndm_pyg.models import Prediction

class Network(torch.nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.embedding, self.mlp = torch.nn.Embedding(2, width), MLP([-1, 3 * 32], norm=None)

    def forward(self, data):
        pooled = global_max_pool(data.pos, data.batch)
        category = getattr(data, "category", torch.zeros(len(pooled), dtype=int))
        self.saw_category = getattr(self, "saw_category", True) and hasattr(data, "category")
        points = self.mlp(torch.cat([pooled, self.embedding(category)], 1)).view(-1, 32, 3)
        return Prediction([points], losses={"norm": 1e-3 * points.square().mean()})
"""
FAST = "--data pcn --epochs 1 --set batch_size=4"


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    support.write_pcn(tmp_path / "pcn")
    (tmp_path / "my_package.py").write_text(NETWORK_SOURCE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(registry, "_imported_classes", {})
    yield
    sys.modules.pop("my_package", None)


def test_own_network_in_every_command_is_imported_only_on_request(lndm, own_module):
    model = "--model my_package:Network"
    assert lndm(f"train pcn {FAST} {model} --set network.width=5 --out run")[0] == 0
    assert 'model = "my_package:Network"' in Path("run/settings.toml").read_text()
    registry._imported_classes.clear()
    del sys.modules["my_package"]
    write_cloud("scan.ply", support.make_half_scan())
    commands = [
        "eval run/settings.toml --weights run --json",
        "complete scan.ply -o out.ply --weights run --aligned",
        "train pcn --out run --resume --epochs 2",
        f"train pcn {FAST} --init run --out tuned",
    ]
    for command in commands:
        status, _, error = lndm(command)
        assert status == 1 and "pass it as --model" in error
    assert lndm("compare run -o table")[0] == 0
    assert "my_package" not in sys.modules
    expected = json.loads(Path("run/test/results.json").read_text())["mean"]
    assert json.loads(lndm(f"{commands[0]} {model}")[1])["mean"] == pytest.approx(expected)
    assert [lndm(f"{command} {model}")[0] for command in commands[1:]] == [0, 0, 0]
    assert len(read_cloud("out.ply").pos) == 400 + 32
    assert load_weights("tuned", "my_package:Network").network.embedding.embedding_dim == 5


@pytest.mark.parametrize(
    ("name", "message"), [("absent:Network", "cannot be imported"), ("os:getcwd", "not a subclass")]
)
def test_bad_import_path_is_named(lndm, own_module, name, message):
    status, _, error = lndm(f"train pcn {FAST} --model {name}")
    assert status == 1 and message in error


def test_own_module_dataset_transform_loss_and_callback(own_module, tmp_path):
    namespace, events, calls = {}, [], []
    exec(NETWORK_SOURCE, namespace)
    network, clouds = namespace["Network"](), torch.rand(6, 50, 3)
    samples = [Data(pos=cloud[:20], target=cloud, category=1) for cloud in clouds]
    recipe = load_recipe("folder", epochs=2, batch_size=3, validations=1, frame="dataset")
    (report,) = run_study(
        {"mine": recipe},
        tmp_path / "study",
        {"mine": network},
        datasets={"train": samples, "val": samples[:2], "test": samples[:3]},
        transform=lambda data: calls.append("transform") or data,
        loss_term=lambda prediction, batch: 100 + 0 * prediction.points.sum(),
        callbacks=[events.append],
    ).values()
    assert network.saw_category and len(report.per_sample) == 3 and len(calls) == 12
    assert [event.name for event in events] == ["step"] * 4 + ["validation"]
    assert events[0].values["loss"] > 100 and "val_cd_l1" in events[-1].values
    assert torch.equal(samples[0].pos, clouds[0, :20])
    assert evaluate(recipe, network, dataset=samples[:3]).mean == report.mean
    assert len(Completer(network)(clouds[0], aligned=True)) == 50 + 32
    with pytest.raises(ValueError, match="include 'val'"):
        train(recipe, tmp_path / "other", network, datasets={"train": samples})


def test_saved_predictions_give_same_scores(lndm, own_module, weights_path):
    expected = json.loads(
        lndm(f"eval pcn --data pcn --weights {weights_path} --out own --predictions --json")[1]
    )
    command = "eval pcn --data pcn --predictions-dir own/predictions --json"
    assert json.loads(lndm(command)[1])["categories"] == expected["categories"]
    path = next(Path("own/predictions").rglob("*.ply"))
    np.save(path.with_suffix(".npy"), read_cloud(path).pos)
    assert "is ambiguous" in lndm(command)[2]
    path.unlink()
    assert json.loads(lndm(command)[1])["mean"] == expected["mean"]
    path.with_suffix(".npy").unlink()
    assert "lacks 1 of 5 predictions" in lndm(command)[2]


def test_compare_averages_seeds_and_escapes_names(lndm, own_module):
    reports = [
        run_experiment(support.make_tiny_recipe("pcn", model, "pcn", epochs=1, seed=seed), name)
        for name, model, seed in (("=a_%-0", "lndm", 0), ("=a_%-1", "lndm", 1), ("b", "mstcn", 0))
    ]
    Path("b/test/examples.npz").unlink()  # As in a run of the first release.
    status, table, _ = lndm("compare =a_%-0 =a_%-1 b -o out")
    errors = [report.mean["cd_l1"] for report in reports]
    assert status == 0 and f"{np.mean(errors[:2]):.2f}" in table and "b (stand-in)" in table
    assert r"=a\_\% & " in Path("out/comparison.tex").read_text()
    rows = list(csv.DictReader(Path("out/comparison.csv").read_text().splitlines()))
    assert [float(row["cd_l1"]) for row in rows] == pytest.approx(errors) and rows[0][
        "model"
    ] == "'=a_%"
    assert Image.open("out/comparison.png").width == 4 * 420
    lndm("eval pcn --data pcn --weights b --set data.categories=car --out cars")
    assert "was scored on other samples" in lndm("compare b cars -o out")[2]


@pytest.mark.parametrize("frame", ["estimated", "dataset"])
@pytest.mark.parametrize("name", ["pcn", "modelnet"])
def test_surface_model_trains_on_other_recipes_and_fine_tunes(tmp_path, name, frame):
    root = (support.write_pcn if name == "pcn" else support.write_modelnet)(tmp_path / "data")
    recipe = support.make_tiny_recipe(root, "surface", name, frame=frame, epochs=1)
    assert np.isfinite(run_experiment(recipe, tmp_path / "run").mean["cd_l1"])
    recipe = load_recipe(
        name,
        root,
        init="starter",
        frame=frame,
        epochs=1,
        data={"shape_points": 256},
    )
    predictor = train(recipe, tmp_path / "tuned")
    assert predictor.normalizer.frame == frame
    assert not predictor.normalizer.appends_box_corners or frame == "estimated"
