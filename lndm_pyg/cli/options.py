"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from lndm_pyg.errors import InputError

Vector = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
OutputPath = Annotated[Path, Parameter(alias="-o")]
OutputName = Annotated[str, Parameter(alias="-o")]  # A Path would drop a final slash.
Overrides = Annotated[list[str] | None, Parameter(name="--set")]


def resolve_weights(weights: Path | None, model: str | None) -> Any:
    """Combine ``--weights`` and ``--model``."""
    if model is None:
        return weights
    if weights is None:
        raise InputError("--model requires --weights")
    from lndm_pyg.models import load_weights

    return load_weights(weights, model)
