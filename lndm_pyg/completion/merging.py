"""Append generated points to a file's cloud, with a valid value in every field."""

from dataclasses import replace

import numpy as np
import torch
from torch_geometric.data import Data

from lndm_pyg.completion.appending import translate_instance_ids
from lndm_pyg.completion.normals import estimate_outward_normals, get_generated_normals
from lndm_pyg.io import (
    COLORS,
    GENERATED_FIELD,
    INSTANCE_FIELD,
    NORMAL_FIELDS,
    Cloud,
    convert_colors,
    find_normal_fields,
    fits_float32,
    get_color_scale,
)
from lndm_pyg.ops import nearest

_GENERATED_COLOR = (1.0, 0.27, 0.0)
_MAX_SEARCHED_POINTS = 2**18  # In a larger scan, "nearest" is among a strided sample of this size.


def _find_nearest_indices(queries: torch.Tensor, pos: np.ndarray) -> np.ndarray:
    stride = len(pos) // _MAX_SEARCHED_POINTS + 1
    return stride * nearest(queries, torch.from_numpy(pos[::stride])).numpy()


def _append_in_place(pos: np.ndarray, generated_points: np.ndarray) -> np.ndarray:
    """Append by reallocation if possible, since a copy doubles a large scan's memory.

    The buffer may move, so no view of ``pos`` may be used afterwards.
    """
    if not (pos.flags.owndata and pos.flags.c_contiguous):
        return np.concatenate([pos, generated_points])
    size = len(pos)
    pos.resize((size + len(generated_points), 3), refcheck=False)
    pos[size:] = generated_points
    return pos


def _round_to_input_precision(generated_points: np.ndarray, pos: np.ndarray) -> np.ndarray:
    """Round to float32 if the input is float32, since many programs read nothing else."""
    if len(generated_points) == 0 or not fits_float32(pos[:16_384]):
        return generated_points
    sample = generated_points[:: len(generated_points) // 128 + 1]
    if np.abs(sample).max() * np.finfo(np.float32).eps > 1e-3 * np.ptp(sample, axis=0).max():
        return generated_points  # Whole survey coordinates fit float32, but points between do not.
    return generated_points.astype(np.float32).astype(np.float64)


def _get_known_values(
    fields: dict[str, np.ndarray], generated: Data
) -> dict[str, np.ndarray | float]:
    """Return the generated points' values for the ``fields`` that do not come from a neighbor."""
    values: dict[str, np.ndarray | float] = {GENERATED_FIELD: 1}
    if scale := get_color_scale(fields):
        values |= {
            name: scale * value for name, value in zip(COLORS, _GENERATED_COLOR, strict=True)
        }
    if names := find_normal_fields(fields):
        values |= zip(names, get_generated_normals(generated).numpy().T, strict=True)
    if (
        "confidence" in generated
        and "confidence" in fields
        and fields["confidence"].dtype.kind == "f"
    ):
        values["confidence"] = generated.confidence.numpy()
    if (
        "instance_id" in generated
        and INSTANCE_FIELD in fields
        and fields[INSTANCE_FIELD].dtype.kind in "iuf"
    ):
        ids = torch.from_numpy(fields[INSTANCE_FIELD].astype(np.float64))
        values[INSTANCE_FIELD] = translate_instance_ids(generated, ids).numpy()
    return values


def make_mesh_cloud(cloud: Cloud, mesh: Data) -> Cloud:
    """Convert ``mesh``, and give each vertex the color of the nearest point of ``cloud``."""
    fields = {INSTANCE_FIELD: mesh.instance_id.int().numpy()} if "instance_id" in mesh else {}
    if get_color_scale(cloud.fields):
        indices = _find_nearest_indices(mesh.pos, cloud.pos)
        colors = convert_colors({name: cloud.fields[name] for name in COLORS}, np.uint8)
        fields = {name: values[indices] for name, values in colors.items()} | fields
    return Cloud(
        _round_to_input_precision(mesh.pos.numpy(), cloud.pos), fields, mesh.face.T.numpy()
    )


def merge_clouds(cloud: Cloud, generated: Data, only_new: bool, adds_fields: bool) -> Cloud:
    """Return ``cloud`` followed by the ``generated`` points. ``cloud.pos`` is consumed.

    Args:
        adds_fields: Add ``generated``, and the normals and confidences if the network has them.
    """
    fields, size = dict(cloud.fields), len(cloud.pos)
    if adds_fields:
        fields.setdefault(GENERATED_FIELD, np.zeros(size, np.uint8))
        if "input_instance_id" in generated:
            fields.setdefault(INSTANCE_FIELD, generated.input_instance_id.int().numpy())
        if "confidence" in generated:
            fields.setdefault("confidence", np.ones(size, np.float32))
            if find_normal_fields(fields) is None:
                normals = estimate_outward_normals(
                    torch.from_numpy(cloud.pos[: 0 if only_new else size]), generated
                )
                fields = dict(zip(NORMAL_FIELDS, normals.numpy().T, strict=True)) | fields
    known_values = _get_known_values(fields, generated)
    if fields.keys() - known_values.keys():
        nearest_indices = _find_nearest_indices(generated.pos, cloud.pos)
    for name, values in fields.items():
        tail = np.empty(len(generated.pos), values.dtype)
        tail[:] = known_values[name] if name in known_values else values[nearest_indices]
        fields[name] = tail if only_new else np.concatenate([values, tail])
    generated_points = _round_to_input_precision(generated.pos.numpy(), cloud.pos)
    pos = generated_points if only_new else _append_in_place(cloud.pos, generated_points)
    unread = (*cloud.unread, *["the faces"] * (cloud.faces is not None))
    return replace(cloud, pos=pos, fields=fields, faces=None, unread=unread)
