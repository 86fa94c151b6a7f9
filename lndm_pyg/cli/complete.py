import gc
import sys
from pathlib import Path
from typing import Literal

from lndm_pyg.cli.options import OutputName, Vector, resolve_weights
from lndm_pyg.errors import InputError


def complete(
    inputs: list[Path],
    /,
    *,
    out: OutputName,
    weights: Path | None = None,
    model: str | None = None,
    up: Vector = None,
    sensor_position: Vector = None,
    mode: Literal["auto", "object", "scene"] = "auto",
    mesh_output: Path | None = None,
    intrinsics: str | None = None,
    depth_scale: float | None = None,
    mask: Path | None = None,
    aligned: bool = False,
    points: int | None = None,
    only_new: bool = False,
    format: str | None = None,
    xyz_columns: str | None = None,
    boxes: Path | None = None,
    calib: Path | None = None,
    picture: Path | None = None,
    device: str | None = None,
) -> int:
    """Complete scans. Each result is in its input's own unit and position.

    Args:
        inputs: Scan files, or directories of them.
        out: The output file, or a directory for several.
        weights: A weights file or a run directory. Default: the shipped weights.
        model: Your network, as my_package:MyNetwork, if the weights are its own.
        up: The scan's up direction: x, y, z, -x, -y, -z or X,Y,Z.
            Default: unknown. Weights that require it assume the format's own, else z.
        sensor_position: X,Y,Z of the sensor, for a scan from one viewpoint. Default: the file's.
        mode: Whether the scan is one object, or a scene of objects on a floor or table.
        mesh_output: Also write a watertight mesh, as .ply, .obj, .stl or .glb.
        intrinsics: FX,FY,CX,CY in pixels. The inputs are then 16-bit depth images.
        depth_scale: Meters per depth unit. Default: 0.001.
        mask: An image with a value per object of the depth image, and 0 elsewhere.
        aligned: The scan is already in the training set's frame, as a benchmark's files are.
        points: Generate exactly this many points.
        only_new: Write the generated points alone.
        format: The output format, such as las. Default: each input's own.
        xyz_columns: The names or numbers of the coordinate columns in a table, as in 2,3,4.
        boxes: A KITTI label file. Each car of the frame is completed in place.
        calib: The KITTI calibration file that goes with --boxes.
        picture: Also write a .png, or an interactive .html page.
        device: cpu, cuda or cuda:N. Default: a GPU if there is one.
    """
    gc.disable()  # The imports create many long-lived objects, and collecting them is slow.
    from tqdm import tqdm

    from lndm_pyg.completion import Completer, FileOptions, complete_files, plan_outputs
    from lndm_pyg.io import DEPTH_SUFFIXES, FORMATS, DepthOptions, read_kitti_boxes

    gc.enable()
    if (boxes is None) != (calib is None):
        raise InputError("--boxes and --calib must be passed together")
    cars = read_kitti_boxes(boxes, calib) if boxes and calib else None
    if intrinsics is None and (depth_scale is not None or mask):
        raise InputError("--depth-scale and --mask require --intrinsics")
    depth = (
        None
        if intrinsics is None
        else DepthOptions(intrinsics, 0.001 if depth_scale is None else depth_scale, mask)
    )
    other_inputs, other_outputs = (
        [path for path in paths if path]
        for paths in ((boxes, calib, mask, weights), (mesh_output, picture))
    )
    pairs = plan_outputs(
        inputs, out, format, other_inputs, other_outputs, DEPTH_SUFFIXES if depth else FORMATS
    )
    options = FileOptions(
        up,
        aligned,
        points,
        only_new,
        cars,
        picture,
        sensor_position,
        xyz_columns,
        mode,
        mesh_output,
        depth,
    )
    results = complete_files(Completer(resolve_weights(weights, model), device), pairs, options)
    failure_count = 0
    for result in tqdm(results, total=len(pairs), unit="scan", disable=len(pairs) == 1 or None):
        failure_count += result.failed
        tqdm.write(
            "error: " * result.failed + result.message,
            sys.stderr if result.failed else sys.stdout,
        )
    if failure_count and len(pairs) > 1:
        print(f"{failure_count} of {len(pairs)} scans failed", file=sys.stderr)
    return int(failure_count > 0)
