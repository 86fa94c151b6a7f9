"""Map input files to output files, without overwriting an input."""

import os
from collections.abc import Container, Sequence
from pathlib import Path

from lndm_pyg.errors import InputError
from lndm_pyg.files import get_real_path
from lndm_pyg.io import FORMATS, GENERATED_FIELD, get_file_format, list_cloud_files, read_cloud


def _get_file_identity(path: Path) -> object:
    """Return a key that is equal for links to one file, and for case-insensitive names."""
    real_path = get_real_path(path)
    try:
        return real_path.stat().st_dev, real_path.stat().st_ino
    except OSError:
        return real_path


def _list_sources(directory: Path, out: Path, suffixes: Container[str]) -> list[Path]:
    # An output directory among the inputs has the results of an earlier call.
    sources = list_cloud_files(
        directory, lambda path: get_real_path(path) == get_real_path(out), suffixes
    )
    if not sources:
        raise InputError(f"{directory}: contains no point cloud files")
    return sources


def _get_output_suffix(source: Path, suffix: str | None) -> str:
    is_writable = getattr(FORMATS.get(source.suffix.lower()), "writer", None)
    return suffix or (source.suffix if is_writable else ".ply")


def _is_earlier_result(path: Path) -> bool:
    try:
        return GENERATED_FIELD in read_cloud(path).fields
    except InputError:
        return False


def plan_outputs(
    inputs: Sequence[Path],
    out: str | Path,
    suffix: str | None = None,
    protected: Sequence[Path] = (),
    other_outputs: Sequence[Path] = (),
    input_suffixes: Container[str] = FORMATS,
) -> list[tuple[Path, Path]]:
    """Pair each input file with its output.

    Args:
        out: A file. It is a directory for several inputs, without a suffix, or with a final slash.
        suffix: The output format. By default an input keeps its own, and a mesh becomes PLY.
        protected: Other inputs, which must not be overwritten either.
        other_outputs: Further files that will be written, such as a mesh and a picture.
        input_suffixes: Those of the files to take from a directory.
    """
    is_directory_name, out = str(out).endswith(("/", os.sep)), Path(out)
    suffix = suffix and f".{suffix.lstrip('.').lower()}"
    if suffix and not getattr(FORMATS.get(suffix), "writer", None):
        get_file_format(Path(f"--format {suffix}"), writing=True)
    directories = [path for path in inputs if path.is_dir()]
    if len(inputs) == 1 and not (directories or is_directory_name or out.is_dir()) and out.suffix:
        if suffix not in (None, out.suffix.lower()):
            raise InputError(
                f"{out}: its suffix contradicts --format {suffix[1:] if suffix else ''}"
            )
        pairs = [(inputs[0], out)]
    else:
        if out.is_file():
            raise InputError(f"{out}: is a file, but an output directory is required")
        pairs = []
        for path in inputs:
            for source in (
                _list_sources(path, out, input_suffixes) if path in directories else [path]
            ):
                target = out / (source.relative_to(path) if path in directories else source.name)
                pairs.append((source, target.with_suffix(_get_output_suffix(source, suffix))))

    identities = {_get_file_identity(path) for path in [*protected, *(pair[0] for pair in pairs)]}
    is_among_inputs = any(_is_under_directory(directory, out) for directory in directories)
    sources_by_target: dict[Path, Path] = {}
    for source, target in pairs:
        get_file_format(target, writing=True)
        if _get_file_identity(target) in identities:
            raise InputError(f"{target}: is an input, and inputs are never overwritten")
        if (
            is_among_inputs
            and get_real_path(target).exists()
            and not _is_earlier_result(get_real_path(target))
        ):
            raise InputError(
                f"{target}: is among the inputs and has no field {GENERATED_FIELD!r}, so it is not "
                "overwritten; pass a different --out"
            )
        if (other := sources_by_target.setdefault(target, source)) != source:
            raise InputError(f"{target}: would be written for both {other} and {source}")
    for path in other_outputs:
        if _get_file_identity(path) in identities:
            raise InputError(f"{path}: is an input, and inputs are never overwritten")
        if _get_file_identity(path) in map(_get_file_identity, sources_by_target):
            raise InputError(f"{path}: is also the output of the points; pass a different name")
    return pairs


def _is_under_directory(directory: Path, out: Path) -> bool:
    """Return whether ``out`` is under ``directory``, directly or through a link."""
    return any(
        get_real_path(parent) == get_real_path(directory)
        for path in (out.absolute(), get_real_path(out))
        for parent in path.parents
    )
