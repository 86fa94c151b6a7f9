"""Holes and meshes, against screened Poisson reconstruction. docs/scenes-and-meshes.md has the
figures.
"""

import time
from pathlib import Path

import numpy as np
import pymeshlab
import torch
import trimesh
from common import report_speedup
from real_scans import iterate_ideal_scans, iterate_real_scans, iterate_samples
from scipy.spatial import ConvexHull
from torch import Tensor
from torch_geometric.data import Data

from lndm_pyg import Completer
from lndm_pyg.cli import run_script
from lndm_pyg.datasets import Pretraining
from lndm_pyg.geometry import compute_diagonal, compute_distances, label_mesh, sample_surface
from lndm_pyg.metrics import chamfer_distance
from lndm_pyg.viz import Panel, save_png

DENSE_POINTS = 200_000
HOLE_COUNT, HOLE_RADII = 5, (0.03, 0.08)  # In diagonals.


def reconstruct_poisson(points: Tensor, normals: Tensor | None = None) -> trimesh.Trimesh:
    """MeshLab's defaults. Without true ``normals``, it estimates them."""
    meshes, vertices = pymeshlab.MeshSet(), points.double().numpy()
    if normals is None:
        meshes.add_mesh(pymeshlab.Mesh(vertices))
        meshes.compute_normal_for_point_clouds(k=16)
    else:
        meshes.add_mesh(pymeshlab.Mesh(vertices, v_normals_matrix=normals.double().numpy()))
    meshes.generate_surface_reconstruction_screened_poisson(
        threads=torch.get_num_threads(), preclean=True
    )
    mesh = meshes.current_mesh()
    return trimesh.Trimesh(mesh.vertex_matrix(), mesh.face_matrix(), process=False)


def sample_mesh(mesh: trimesh.Trimesh, count: int) -> Tensor:
    return torch.from_numpy(sample_surface(mesh.triangles, count, np.random.default_rng(0))).float()


def get_triangles(dataset: Pretraining, shape_index: int) -> np.ndarray:
    return dataset.cache.read_cloud(shape_index, 4).reshape(-1, 3, 3).astype(float)


def cut_holes(triangles: np.ndarray, seed: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the remaining points of a dense sample, their normals, and the removed points."""
    rng = np.random.default_rng(seed)
    points, normals = (
        torch.from_numpy(values).float()
        for values in label_mesh(triangles, DENSE_POINTS, 8, rng)[:2]
    )
    centers = points[rng.integers(len(points), size=HOLE_COUNT)]
    radii = rng.uniform(*HOLE_RADII, HOLE_COUNT)
    is_removed = (torch.cdist(points, centers) < torch.from_numpy(radii)).any(1)
    return points[~is_removed], normals[~is_removed], points[is_removed]


def score_fill(generated: Tensor, scan: Tensor, removed: Tensor) -> float:
    """The hole error, in thousandths of the diagonal. Without a fill, the rim stands in for it."""
    fill = generated[compute_distances(generated, removed) < compute_distances(generated, scan)]
    if len(fill) == 0:
        return 1000 * float(compute_distances(removed, scan).mean())
    return 1000 * float(chamfer_distance(fill, removed, squared=False))


def measure_holes(
    completer: Completer, dataset: Pretraining, count: int, picture: Path | None
) -> None:
    rows, panels = [], []
    for index in np.linspace(0, len(dataset) - 1, count + 1).astype(int)[1:]:
        scan, normals, removed = cut_holes(
            get_triangles(dataset, index // dataset.samples_per_shape), index
        )
        if not rows:
            completer(scan)  # Loads the kernels.
        start = time.perf_counter()
        generated = completer(scan)[len(scan) :]
        middle = time.perf_counter()
        poisson = reconstruct_poisson(scan, normals)
        seconds = middle - start, time.perf_counter() - middle
        errors = (
            score_fill(points, scan, removed)
            for points in (generated, sample_mesh(poisson, DENSE_POINTS))
        )
        stray_count = int((compute_distances(generated, removed) > 0.02).sum())
        rows.append(
            [*errors, *seconds, len(generated) / len(removed), 100 * stray_count / len(scan)]
        )
        print(
            f"  {dataset.get_name(index)}:",
            " ".join(f"{value:.2f}" for value in rows[-1]),
            flush=True,
        )
        panels.append(Panel("", scan.numpy(), generated.numpy(), dataset.settings.up))
    ours, theirs, our_seconds, their_seconds, density, stray = np.mean(rows, axis=0)
    print(
        f"holes: error {ours:.2f}, Poisson {theirs:.2f}; {density:.2f} points per removed point; "
        f"{stray:.3f}% elsewhere"
    )
    report_speedup(
        f"{our_seconds:.2f} s, Poisson {their_seconds:.2f} s", their_seconds / our_seconds, 2
    )
    if picture:
        save_png(picture, [panels[start : start + 4] for start in range(0, len(panels), 4)], False)


def measure_meshes(
    completer: Completer, name: str, cases: list, volumes: list[float], picture: Path | None
) -> None:
    rows, errors, panels = [], [], []
    for index, case in enumerate(cases):
        rotation, start = torch.from_numpy(case.rotation).float(), time.perf_counter()
        result = completer.complete_mesh(Data(pos=case.scan @ rotation))
        seconds = time.perf_counter() - start
        mesh = trimesh.Trimesh(result.pos @ rotation.T, result.face.T)  # Merges equal vertices.
        distances = compute_distances(case.scan, sample_mesh(mesh, 300_000)) / compute_diagonal(
            case.target
        )
        is_closed = mesh.is_watertight and mesh.is_winding_consistent and mesh.volume > 0
        rows.append([is_closed, float((distances <= 0.01).float().mean()), seconds])
        if volumes:
            estimates = (
                mesh.volume,
                abs(reconstruct_poisson(case.scan).volume),
                ConvexHull(case.scan).volume,
            )
            errors.append([abs(estimate / volumes[index] - 1) for estimate in estimates])
        panels.append(
            [
                Panel(case.name[:30], case.scan.numpy()),
                Panel("", mesh.vertices, faces=mesh.faces),
                Panel("", mesh.vertices * [-1, -1, 1], faces=mesh.faces),
                Panel("", target_points=case.target.numpy()),
            ]
        )
    closed, coverage, seconds = np.array(rows).T
    print(
        f"{name}: {closed.sum():.0f} of {len(rows)} watertight; scan within 1%: mean "
        f"{coverage.mean():.3f}, "
        f"least {coverage.min():.3f}, {(coverage >= 0.95).sum()} at 0.95; "
        f"{np.median(seconds):.2f} s"
    )
    if errors:
        print(
            "  median volume error: ours {:.3f}, Poisson {:.3f}, convex hull {:.3f}".format(
                *np.median(errors, axis=0)
            ),
            flush=True,
        )
    if picture:
        save_png(
            picture.with_stem(f"{picture.stem}-{name}"), panels[:: -(-len(panels) // 6)], False
        )


def main(
    shapes: Path,
    /,
    *,
    real: Path | None = None,
    weights: Path | None = None,
    split: str = "test",
    only: str = "holes,meshes",
    hole_shapes: int = 12,
    picture: Path | None = None,
) -> None:
    """Print the hole error, and the meshes' fit and volume error.

    Args:
        shapes: The pretraining directory. Its test split is YCB.
        real: A directory of NPZ files with the arrays partial and complete.
        split: Use val to choose settings.
    """
    completer = Completer(weights, "cpu")
    dataset = Pretraining(shapes, split, shape_points=16_384, views=1)
    if "holes" in only:
        measure_holes(completer, dataset, hole_shapes, picture)
    if "meshes" in only:
        if real:
            measure_meshes(completer, "real", list(iterate_real_scans(real)), [], picture)
        volumes = [
            abs(trimesh.triangles.mass_properties(get_triangles(dataset, index)).volume)
            for index in range(len(dataset))
        ]
        measure_meshes(
            completer, "noise-free", list(iterate_ideal_scans(dataset)), volumes, picture
        )
        measure_meshes(
            completer, "sensor", list(iterate_samples(dataset, rotate=True)), volumes, picture
        )


if __name__ == "__main__":
    run_script(main)
