import runpy
from contextlib import ExitStack
from pathlib import Path

import pytest
import support

from lndm_pyg import ops
from lndm_pyg.ops import patch_pyg

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda name, as_name="__main__": runpy.run_path(f"{EXAMPLES}/{name}.py", None, as_name)


@pytest.mark.parametrize(
    "name", ["pointnet2_classifier", "dgcnn_classifier", "per_point", "pyg_segmentation"]
)
def test_example_learns(run, capsys, monkeypatch, name):
    with ExitStack() as patches:
        monkeypatch.setattr(ops, "patch_pyg", lambda: patches.enter_context(patch_pyg()))
        run(name)
    assert float(capsys.readouterr().out.split()[-1]) > 0.9


@pytest.mark.parametrize("name", ["own_decoder", "own_network"])
def test_own_network_improves_on_input(run, capsys, name):
    run(name)
    rows = (line.split("|") for line in capsys.readouterr().out.splitlines() if "| (" in line)
    completed, expected = (float(row[3]) for row in rows)
    assert completed < expected / 2


def test_comparison_has_row_per_layer(run, capsys, tmp_path):
    script = run("compare_layers", "module")
    script["main"](support.write_modelnet(tmp_path), epochs=1, seeds=1, points=64)
    names = [line.split(" | ")[0][2:] for line in capsys.readouterr().out.splitlines()[2:]]
    assert names == list(script["LAYERS"])
