"""The base class of validated settings, and helpers for nested dictionaries."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from lndm_pyg.errors import InputError

_T = TypeVar("_T")

PositiveInt = Annotated[int, Field(strict=True, gt=0)]
NonNegativeInt = Annotated[int, Field(strict=True, ge=0)]
PositiveFloat = Annotated[float, Field(strict=True, gt=0)]
NonNegativeFloat = Annotated[float, Field(strict=True, ge=0)]
Fraction = Annotated[float, Field(strict=True, ge=0, le=1)]
# Lets a tuple setting be given as a single value.
WrapScalar = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


class Settings(BaseModel):
    """Immutable settings that reject unknown keys. A field's alias is its stored key."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, populate_by_name=True, defer_build=True
    )


def parse_settings(config_class: type[_T], values: Mapping[str, Any], prefix: str = "") -> _T:
    """Validate ``values`` as ``config_class``. ``prefix`` precedes the key in error messages."""
    try:
        return TypeAdapter(config_class).validate_python(values)
    except ValidationError as error:
        raise InputError(_format_error(config_class, error.errors()[0], prefix)) from None


def _format_error(config_class: Any, error: Any, prefix: str) -> str:
    path = [part for part in error["loc"] if isinstance(part, str)]
    key = prefix + ".".join(path)
    if error["type"] == "extra_forbidden":
        for section in path[:-1]:
            config_class = config_class.model_fields[section].annotation
        choices = (field.alias or name for name, field in config_class.model_fields.items())
        return f"unknown setting {key}; choose from {', '.join(choices)}"
    if error["type"] == "value_error":
        return f"{key.rstrip('.') or 'settings'}: {error['ctx']['error']}"
    return f"{key} {error['msg'].removeprefix('Input ')}, not {error['input']!r}"


def dump_settings(settings: Any) -> dict[str, Any]:
    """Convert ``settings`` to JSON-compatible values under their stored keys."""
    return TypeAdapter(type(settings)).dump_python(settings, mode="json", by_alias=True)


def merge_dicts(*dicts: Mapping[str, Any]) -> dict[str, Any]:
    """Merge nested mappings recursively. Later values take precedence."""
    result: dict[str, Any] = {}
    for values in dicts:
        for key, value in values.items():
            is_nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
            result[key] = merge_dicts(result[key], value) if is_nested else value
    return result


def drop_none_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Remove the ``None`` values of a nested mapping."""
    return {
        key: drop_none_values(value) if isinstance(value, Mapping) else value
        for key, value in values.items()
        if value is not None
    }


def flatten_dict(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Convert a nested mapping to one with dotted keys, such as ``data.missing``."""
    result: dict[str, Any] = {}
    for key, value in values.items():
        is_nested = isinstance(value, Mapping)
        result |= flatten_dict(value, f"{prefix}{key}.") if is_nested else {prefix + key: value}
    return result
