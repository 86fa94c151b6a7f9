import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import lndm_pyg
from lndm_pyg.datasets import DATASETS
from lndm_pyg.models import MODELS

ROOT = Path(lndm_pyg.__file__).parent
# A module may import from its own package, and from those after it.
PACKAGES = ["cli", "training", "evaluation", "completion", "config", "viz", "datasets", "models"]
PACKAGES += ["losses", "transforms", "metrics", "nn", "io", "geometry", "ops"]
LAYERS = ["__init__", "__main__", *PACKAGES, "jit", "settings", "files", "errors"]
MODULES = {
    path.relative_to(ROOT): list(ast.walk(ast.parse(path.read_text("utf-8"))))
    for path in ROOT.rglob("*.py")
}


def iterate_imports():
    """Yield the importing path, its layer, and the dotted name of each import from the package."""
    for path, nodes in MODULES.items():
        for node in nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                for alias in node.names:
                    top, *parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(
                        "."
                    )
                    if top == "lndm_pyg":
                        yield path, path.parts[0].removesuffix(".py"), parts


def test_imports_follow_layer_order():
    for path, layer, parts in iterate_imports():
        assert LAYERS.index(parts[0]) >= LAYERS.index(layer), f"{path} imports {parts[0]}"


def test_packages_import_only_each_others_exports():
    for path, layer, (package, *names) in iterate_imports():
        if package != layer and package in PACKAGES and names:
            exports = import_module(f"lndm_pyg.{package}").__all__
            assert len(names) == 1 and names[0] in exports, f"{path} imports {package}.{names}"


def test_no_code_branches_on_model_or_dataset():
    class_names = {entry[0].__name__ for entry in MODELS.values()}
    class_names |= {dataset_class.__name__ for dataset_class in DATASETS.values()}
    for path, nodes in MODULES.items():
        for node in nodes:
            is_type_test = isinstance(node, ast.Call) and getattr(node.func, "id", "") in (
                "isinstance",
                "issubclass",
            )
            if is_type_test or isinstance(node, ast.Compare | ast.Match):
                children = list(ast.walk(node))
                assert not {getattr(child, "id", None) for child in children} & class_names, path
                constants = {child.value for child in children if isinstance(child, ast.Constant)}
                assert not constants & {*class_names, *MODELS, *DATASETS}, path


@pytest.mark.parametrize(
    ("code", "excluded"),
    [
        (
            "import lndm_pyg.nn",
            "lightning_fabric matplotlib plotly cyclopts trimesh laspy lndm_pyg.io",
        ),
        ("import lndm_pyg.completion", "lightning_fabric matplotlib plotly trimesh h5py skimage"),
        (
            "from lndm_pyg.cli import main; main(['--help']); main(['train', '--help'])",
            "torch torch_geometric numpy",
        ),
    ],
)
def test_heavy_libraries_load_lazily(code, excluded):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not set(excluded.split()) & set(loaded)
