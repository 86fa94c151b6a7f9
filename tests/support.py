"""Small inputs, and naive reference versions of the kernels."""

import json
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import torch

from lndm_pyg import Completer
from lndm_pyg.datasets import make_furniture_mesh, write_furniture
from lndm_pyg.geometry import Frame, sample_surface
from lndm_pyg.io import write_cloud
from lndm_pyg.metrics import chamfer_distance
from lndm_pyg.models import Prediction, Predictor
from lndm_pyg.settings import merge_dicts
from lndm_pyg.training import load_recipe
from lndm_pyg.transforms import Normalizer, render_scan

TINY = {
    "lndm": {
        "width": 64,
        "depth": 1,
        "centres": 4,
        "seeds": 16,
        "input_points": 64,
        "k": 8,
        "output_points": 256,
    },
    "surface": {
        "input_points": 64,
        "centers": 16,
        "tokens": 8,
        "seeds": 8,
        "width": 64,
        "depth": 1,
        "splits": 2,
        "disc_points": 8,
    },
    "paper": {
        "scales": [64, 32, 16],
        "widths": [16, 16, 16, 32, 32, 32],
        "generator_widths": [64, 32, 32],
        "ratios": [0.25, 0.25],
        "k": 8,
        "attention_layers": 1,
        "output_points": 128,
    },
}
TINY |= {
    "mstcn": TINY["paper"],
    "capsule": {"input_points": 64, "primary_capsules": 16, "capsules": 16, "width": 16},
    "grnet": {"input_points": 64, "resolution": 16, "width": 4, "hidden": 16, "output_points": 256},
    "snowflake": {
        "input_points": 64,
        "centers": [32, 16],
        "seeds": 16,
        "width": 16,
        "k": 4,
        "output_points": 256,
    },
    "adapointr": {
        "input_points": 64,
        "centers": [32, 16],
        "queries": 16,
        "width": 64,
        "global_width": 32,
        "depths": [1, 2],
        "output_points": 256,
    },
}
ACADEMIC_WEIGHTS = Path(__file__).parents[1] / "weights/academic.safetensors"
CAR, CHAIR = "02958343", "03001627"


def make_tiny_settings(model="paper"):
    return {
        "model": model,
        "network": TINY.get(model, {}),
        "epochs": 2,
        "batch_size": 4,
        "validations": 1,
        "data": {"shape_points": 256},
        "machine": {"accelerator": "cpu", "precision": "32"},
    }


def make_tiny_recipe(root, model="paper", name="folder", **overrides):
    settings = make_tiny_settings(model)
    if name == "folder":
        settings["data"] |= {"input_points": 128, "views": 2}
    return load_recipe(name, root, **merge_dicts(settings, overrides))


def make_ragged_batch(sizes, dims=3, distribution="noise"):
    """Clouds of the given sizes, and their batch vector."""
    batch = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    pos = torch.rand(len(batch), dims)
    if distribution == "lattice":  # Many ties and duplicates.
        pos = (pos * 4).floor()
    elif distribution == "outlier":
        pos[::97] *= 1e6
    elif distribution == "flat":
        pos[:, -1] = 0
    return pos, batch


def compute_squared_distances(a, b):
    return sum((a[:, None, axis] - b[None, :, axis]) ** 2 for axis in range(a.size(1)))


def compute_naive_fps(pos, batch, count):
    sample_indices = []
    for cloud in batch.unique():
        indices = (batch == cloud).nonzero().flatten()
        min_distances, current = torch.full((len(indices),), torch.inf), 0
        for _ in range(min(count, len(indices))):
            sample_indices.append(int(indices[current]))
            min_distances = min_distances.minimum(
                compute_squared_distances(pos[indices], pos[indices[current]][None])[:, 0]
            )
            min_distances[current] = -1
            current = int(min_distances.argmax())
    return torch.tensor(sample_indices)


def compute_naive_knn(x, y, k, batch_x, batch_y):
    distances = compute_squared_distances(y, x).masked_fill(batch_y[:, None] != batch_x, torch.inf)
    ranked, indices = (part[:, :k] for part in distances.sort(stable=True))
    queries = torch.arange(len(y))[:, None].expand_as(indices)
    return torch.stack([queries, indices])[:, ranked.isfinite()]


def sample_furniture(count, seed=0, category="chair"):
    """Points on a piece of furniture, centred, with z up."""
    rng = np.random.default_rng(seed)
    points = sample_surface(make_furniture_mesh(category, rng).triangles, count, rng)
    return points - (points.min(0) + points.max(0)) / 2


def make_scan_and_target(category, seed=0):
    """Return a one-view scan of a piece of furniture in the unit sphere, and its whole surface."""
    rng = np.random.default_rng(seed)
    triangles = np.array(make_furniture_mesh(category, rng).triangles)
    sphere = Frame.from_bounding_sphere(triangles.reshape(-1, 3))
    triangles = sphere.world_to_local(triangles).numpy()
    scan = render_scan(triangles, np.array([-2.0, -1.5, 1]), rng)
    return scan, sample_surface(triangles, 16_384, rng)


def compute_cd_l1(points, target):
    return float(chamfer_distance(torch.tensor(points), torch.tensor(target), squared=False))


def make_half_scan(count=400, seed=0):
    points = sample_furniture(2 * count, seed)
    return points[np.argsort(points @ [1, 0.4, 0.2])[:count]]


def _generate_shapes(sizes, points):
    for split, size in sizes.items():
        for index in range(size):
            complete_points = sample_furniture(points, seed=index + 100 * len(split)).astype(
                np.float32
            )
            yield split, (CAR, CHAIR)[index % 2], f"{split}{index}", complete_points


def write_pcn(root, layout="pcd", sizes=None, points=256, views=2):
    """A tree in one of PCN's layouts, with zero-padded partial scans."""
    listed = {}
    for split, synset, name, complete_points in _generate_shapes(
        sizes or {"train": 6, "val": 2, "test": 5}, points
    ):
        listed.setdefault(synset, {"train": [], "val": [], "test": []})[split].append(name)
        directory = root / ("valid" if (split, layout) == ("val", "ply") else split)
        write_cloud(directory / "complete" / synset / f"{name}.{layout}", complete_points)
        for view in range(views if split == "train" else 1):
            partial = complete_points[
                np.argsort(complete_points[:, view % 3])[: points // 8 + view]
            ]
            suffix = (
                f"/{view:02}.pcd"
                if layout == "pcd"
                else f"_{view}.ply"
                if split == "train"
                else ".ply"
            )
            write_cloud(
                directory / "partial" / synset / (name + suffix), np.pad(partial, ((0, 9), (0, 0)))
            )
        if layout == "ply":
            with (root / f"{directory.name}.list").open("a") as file:
                file.write(f"{synset}/{name}\n")
    if layout == "pcd":
        (root / "PCN.json").write_text(
            json.dumps([{"taxonomy_id": key} | listed[key] for key in listed])
        )
    return root


def write_completion3d(root, sizes=None, points=256):
    for split, synset, name, complete_points in _generate_shapes(
        sizes or {"train": 4, "val": 3}, points
    ):
        for part, cloud in (
            ("gt", complete_points),
            ("partial", complete_points[complete_points[:, 0] > 0]),
        ):
            (root / split / part / synset).mkdir(parents=True, exist_ok=True)
            with h5py.File(root / split / part / synset / f"{name}.h5", "w") as file:
                file["data"] = cloud
        with (root / f"{split}.list").open("a") as file:
            file.write(f"{synset}/{name}\n")
    return root


def write_shapenet55(root, sizes=None, points=256):
    for split, synset, name, complete_points in _generate_shapes(
        sizes or {"train": 5, "test": 2}, points
    ):
        write_cloud(root / "shapenet_pc" / f"{synset}-{name}.npy", complete_points)
        with (root / f"{split}.txt").open("a") as file:
            file.write(f"{synset}-{name}.npy\n")
    return root


def write_shapenet_part(root, points=300):
    listed = {}
    for split, synset, name, complete_points in _generate_shapes(
        {"train": 4, "val": 2, "test": 3}, points
    ):
        (root / synset / "points").mkdir(parents=True, exist_ok=True)
        np.savetxt(root / synset / "points" / f"{name}.pts", complete_points)
        listed.setdefault(split, []).append(f"shape_data/{synset}/{name}")
    (root / "synsetoffset2category.txt").write_text(f"Car\t{CAR}\nChair\t{CHAIR}\nMug\t03797390")
    (root / "train_test_split").mkdir()
    for split, names in listed.items():
        (root / "train_test_split" / f"shuffled_{split}_file_list.json").write_text(
            json.dumps(names)
        )
    return root


def write_modelnet(root):
    rng = np.random.default_rng(0)
    for category in ("chair", "table"):
        for index, split in enumerate(["train"] * 3 + ["test"] * 2):
            (root / category / split).mkdir(parents=True, exist_ok=True)
            make_furniture_mesh(category, rng).export(
                root / category / split / f"{category}_{index}.off"
            )
    return root


def write_kitti_cars(root):
    """The PCN authors' layout: one car seen in three frames, turning as it drives."""
    car = make_half_scan(60) * [4, 2, 1.5]
    corners = np.array(
        [(x, y, z) for z in (-1, 1) for x, y in ((-2, -1), (-2, 1), (2, 1), (2, -1))]
    )
    for directory in ("bboxes", "tracklets"):
        (root / directory).mkdir(parents=True)
    for frame in range(3):
        cos, sin = np.cos(frame), np.sin(frame)
        rotation, shift = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]), [10 + frame, 3, -1]
        write_cloud(root / "cars" / f"frame_{frame}_car_0.pcd", car @ rotation + shift)
        np.savetxt(root / "bboxes" / f"frame_{frame}_car_0.txt", corners @ rotation + shift)
    (root / "tracklets" / "tracklet_0.txt").write_text(
        "".join(f"frame_{n}_car_0\n" for n in range(3))
    )
    return car


def write_pretraining(root):
    """A training source, the test source, and an academic source that must be ignored."""
    for seed, (source, count) in enumerate({"custom": 6, "ycb": 2, "psb_rest": 2}.items()):
        write_furniture(root / source, count, seed)
    return root


def compute_naive_radius(x, y, r, batch_x, batch_y, max_count, loop=True):
    squared_distances = sum((y[:, None, axis] - x[:, axis]) ** 2 for axis in range(x.size(1)))
    is_edge = (squared_distances < r * r) & (batch_y[:, None] == batch_x)
    if not loop:
        is_edge.fill_diagonal_(False)
    return (is_edge & (is_edge.cumsum(1) <= max_count)).nonzero().T


def sample_sphere(count):
    return torch.nn.functional.normalize(torch.randn(count, 3))


def make_sphere_completer(extra_points=None, extra_logit=3.0, whole_logit=-3.0):
    """A completer for aligned scans, which always predicts the unit sphere and ``extra_points``."""
    sphere = sample_sphere(12_000)
    points = sphere if extra_points is None else torch.cat([sphere, extra_points])
    logits = torch.where(torch.arange(len(points)) < len(sphere), 3.0, extra_logit)
    prediction = Prediction(
        [points[None]], points[None], logits[None], whole_logits=torch.tensor([whole_logit])
    )
    network = torch.nn.Module()
    network.forward = lambda data: prediction
    return Completer(Predictor(network, Normalizer(frame="dataset")), "cpu")


def render_table_scene():
    """Ray-trace two balls on a table, as a 240 x 180 frame with a focal length of 200 pixels."""
    rows, columns = torch.cartesian_prod(torch.arange(180), torch.arange(240)).T
    rays = torch.stack([(columns - 120) / 200, (rows - 90) / 200, torch.ones(len(rows))], 1)
    up, table_point, radius = torch.tensor([0, -0.6, -0.8]), torch.tensor([0, 0, 0.8]), 0.08
    centers = table_point + radius * up + torch.tensor([[-0.18, 0, 0], [0.16, 0, 0]])
    squares, products = rays.square().sum(1, True), rays @ centers.T
    discriminants = products**2 - squares * (centers.square().sum(1) - radius**2)
    ball_depths = ((products - discriminants.sqrt()) / squares).nan_to_num(9)
    depths, ids = torch.cat([(table_point @ up / (rays @ up))[:, None], ball_depths], 1).min(1)
    return SimpleNamespace(
        pos=rays * depths[:, None],
        ids=ids - 1,
        up=up,
        table_point=table_point,
        centers=centers,
        radius=radius,
    )
