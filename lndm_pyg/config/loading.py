"""Assemble a recipe from the model's defaults, a TOML file and overrides."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lndm_pyg.config.hardware import HardwareSettings
from lndm_pyg.config.recipe import Recipe
from lndm_pyg.datasets import DATASETS
from lndm_pyg.errors import InputError
from lndm_pyg.files import read_text, wrap_read_errors
from lndm_pyg.models import (
    get_model_class,
    import_model,
    is_import_path,
    read_weights_metadata,
    resolve_weights_path,
)
from lndm_pyg.ops import resolve_device
from lndm_pyg.settings import drop_none_values, merge_dicts, parse_settings
from lndm_pyg.transforms import Normalizer

_RECIPE_DIRECTORY = Path(__file__).parent / "recipes"
_FINE_TUNING_BOX_PROBABILITY = 0.08


def _read_toml(path: Path) -> dict[str, Any]:
    with wrap_read_errors(path, "TOML"):
        return tomllib.loads(read_text(path))


def _read_recipe_values(name: str | Path) -> dict[str, Any]:
    shipped_names = sorted(path.stem for path in _RECIPE_DIRECTORY.glob("*.toml"))
    choices = ", ".join(shipped_names)
    if name in shipped_names:
        return _read_toml(_RECIPE_DIRECTORY / f"{name}.toml")
    if not Path(name).is_file():
        raise InputError(f"unknown recipe {str(name)!r}; pass a TOML file or one of {choices}")
    values = _read_toml(Path(name))
    base = values.pop("base", None)
    if base not in (None, *shipped_names):
        raise InputError(f"{name}: base must be one of {choices}, not {base!r}")
    return values if base is None else _apply_overrides(_read_recipe_values(base), values)


def _apply_overrides(values: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge ``overrides``. A limit in minutes alone replaces the limit in epochs."""
    is_timed = "minutes" in overrides and "epochs" not in overrides
    return merge_dicts(values, {"epochs": None} if is_timed else {}, overrides)


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse strings such as ``data.missing=0.5`` into nested values. Strings need no quotes."""
    overrides = []
    for assignment in assignments:
        key, separator, text = assignment.partition("=")
        if not separator:
            raise InputError(f"a setting must have the form data.missing=0.5, not {assignment!r}")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text.split(",") if key.strip().endswith("categories") else text
        for part in reversed(key.strip().split(".")):
            value = {part: value}
        overrides.append(value)
    return merge_dicts(*overrides)


def _inherit_from_init(values: dict[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Take the model, its sizes, its frame and its use of boxes from the initial weights."""
    path = resolve_weights_path(values["init"]).resolve()
    metadata = read_weights_metadata(path)
    conventions = {key: metadata["conventions"][key] for key in ("frame", "boxes")}
    normalizer = parse_settings(Normalizer, conventions, "conventions.")
    model = metadata["model"] or metadata.get("import_path") or "lndm"
    inherited = {"model": model, "network": metadata["settings"]}
    if normalizer.appends_box_corners or (
        normalizer.accepts_boxes and overrides.get("frame", normalizer.frame) == normalizer.frame
    ):
        inherited["augment"] = {"boxed": _FINE_TUNING_BOX_PROBABILITY}
    required = {"init": str(path), "frame": overrides.get("frame", normalizer.frame)}
    return merge_dicts(inherited, values, required)


def _apply_model_defaults(values: dict[str, Any]) -> dict[str, Any]:
    """Merge the model's defaults and its ``size``.

    The size "auto" is large on a GPU, if it exists.
    """
    model = values.get("model", "lndm")
    model_class, size = get_model_class(model), values.get("size", "standard")
    sizes = ["standard", *model_class.size_presets]
    if size == "auto":
        accelerator = parse_settings(
            HardwareSettings, values.get("machine", {}), "machine."
        ).accelerator
        is_cuda = (resolve_device(None).type if accelerator == "auto" else accelerator) == "cuda"
        size = "large" if is_cuda and "large" in sizes and not values.get("init") else "standard"
    if size not in sizes and not is_import_path(model):
        raise InputError(f"model {model!r} has no size {size!r}; choose from {', '.join(sizes)}")
    preset = model_class.size_presets.get(str(size), {})
    return merge_dicts(model_class.recipe_defaults, preset, values, {"size": size})


def _resolve_recipe(values: dict[str, Any], root: str | Path | None) -> Recipe:
    name = values.get("dataset")
    if not isinstance(name, str) or name not in DATASETS:
        raise InputError(f"unknown dataset {name!r}; choose from {', '.join(DATASETS)}")
    values = _apply_model_defaults(values)
    data = values.get("data", {})
    if not isinstance(data, dict):
        raise InputError(f"data must be a table of settings, not {data!r}; the directory is root")
    directory = Path(root or values.get("root") or Path("datasets", name))
    values["root"] = str(directory.expanduser().resolve())
    values["data"] = data = DATASETS[name].resolve_settings(values["root"], data)
    # Virtual scans simulate users' scans, for which the complete shape's frame is unknown.
    values.setdefault("frame", "scan" if data.partial == "scan" else "dataset")
    if data.predict == "gap" and isinstance(values.get("augment"), dict):
        # A complete input has no gap, and a gap's box is not the object's.
        values["augment"] = values["augment"] | {"whole": 0.0, "boxed": 0.0}
    return parse_settings(Recipe, values)


def _check_overrides_apply(recipe: Recipe, overrides: Mapping[str, Any]) -> Recipe:
    unused = DATASETS[recipe.dataset].list_unused_settings(recipe.data)
    if names := sorted(unused & overrides.get("data", {}).keys()):
        raise InputError(
            f"data.{names[0]} has no effect on {recipe.dataset} "
            f"with data.partial = {recipe.data.partial!r}"
        )
    return recipe


def load_recipe(name: str | Path, root: str | Path | None = None, **overrides: Any) -> Recipe:
    """Load a shipped recipe or a TOML file, and apply ``overrides``.

    Args:
        root: The dataset's directory. The default is ``datasets/<dataset>``.
        **overrides: Settings, with sections as dicts. ``None`` values are ignored.
    """
    overrides = drop_none_values(overrides)
    import_model(overrides.get("model"))
    values = _read_recipe_values(name)
    epochs = get_model_class(overrides.get("model", "lndm")).published_epochs
    if epochs and not Path(name).suffix:  # A shipped recipe's epochs are for our models.
        values["epochs"] = epochs
    # A run's settings.toml already includes what it inherited, and its init may no longer exist.
    is_resolved = values.keys() >= {"model", "network", "frame", "root"}
    values = _apply_overrides(values, overrides)
    if values.get("init") is not None and ("init" in overrides or not is_resolved):
        values = _inherit_from_init(values, overrides)
    return _check_overrides_apply(_resolve_recipe(values, root), overrides)


def load_saved_recipe(path: Path, root: str | Path | None = None, **overrides: Any) -> Recipe:
    """Load a run's ``settings.toml``. Settings that it predates take their value at the time."""
    import_model(overrides.get("model"))
    values = _read_toml(path)
    values = merge_dicts({"data": {"split_by": "name"}}, values)
    if values.get("network"):
        values["network"] = get_model_class(values["model"]).legacy_settings | values["network"]
    overrides = drop_none_values(overrides | {"init": None})
    recipe = _resolve_recipe(_apply_overrides(values, overrides), root)
    return _check_overrides_apply(recipe, overrides)
