"""Seeded property tests of the parsers: round trips, truncation and mutation."""

import numpy as np
import pypcd4
import pytest

from lndm_pyg.errors import InputError
from lndm_pyg.io import read_cloud

SEEDS = range(25)


def sample_points(rng):
    scale, offset = 10.0 ** rng.integers(-1, 3), rng.choice([0, 1000])
    return (rng.normal(size=(rng.integers(10, 40), 3)) * scale + offset).round(4)


def write_table(path, points, rng):
    separator, newline = rng.choice([",", ";", "\t", " ", "|"]), rng.choice(["\n", "\r\n", "\r"])
    decimal = "." if separator == "," else rng.choice([".", ","])
    rows = [[f"{value:.4f}".replace(".", decimal) for value in point] for point in points]
    header = [list(rng.choice(["xyz", "XYZ"]))] if rng.random() < 0.5 else []
    lines = ["Scan of Bäume", ""] * rng.integers(2) + [separator.join(row) for row in header + rows]
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    path.write_bytes((newline.join(lines) + newline).encode(encoding))


def write_pcd(path, points, rng):
    cloud = pypcd4.PointCloud.from_points(points, ("x", "y", "z"), (np.float64,) * 3)
    cloud.save(path, pypcd4.Encoding(rng.choice(["ascii", "binary", "binary_compressed"])))


def write_obj(path, points, rng):
    lines, template = ["# a mesh"], rng.choice(["{0}", "{0}/1", "{0}//1", "{0}/1/1"])
    for count, point in enumerate(points, 1):
        lines.append("v {} {} {}".format(*point))
        if count >= 3:
            indices = (-3, -2, -1) if rng.random() < 0.5 else (count - 2, count - 1, count)
            lines.append("f " + " ".join(map(template.format, indices)))
    path.write_text(
        "\n".join([*lines, ""]), rng.choice(["utf-8", "utf-16"]), newline=rng.choice(["\n", "\r\n"])
    )


WRITERS = {".csv": write_table, ".pcd": write_pcd, ".obj": write_obj}


def iterate_files(directory, suffix):
    for rng in map(np.random.default_rng, SEEDS):
        points, path = sample_points(rng), directory / f"a{suffix}"
        WRITERS[suffix](path, points, rng)
        yield path, points, rng


@pytest.mark.parametrize("suffix", WRITERS)
def test_round_trip(tmp_path, suffix):
    for path, points, _ in iterate_files(tmp_path, suffix):
        cloud = read_cloud(path)
        assert np.array_equal(cloud.pos, points)
        assert suffix != ".obj" or cloud.faces.tolist() == [
            [i, i + 1, i + 2] for i in range(len(points) - 2)
        ]


@pytest.mark.parametrize("suffix", WRITERS)
def test_truncation_gives_error_or_prefix(tmp_path, suffix):
    for path, points, rng in iterate_files(tmp_path, suffix):
        contents = path.read_bytes()
        path.write_bytes(contents[: rng.integers(len(contents))])
        try:
            pos = read_cloud(path).pos
        except InputError:
            continue
        # Text without a count cannot show that its very last number lost digits.
        assert np.array_equal(pos.ravel()[:-1], points.ravel()[: pos.size - 1])
        assert suffix != ".pcd" or len(pos) == len(points)


@pytest.mark.parametrize("suffix", WRITERS)
def test_mutation_gives_error_or_affects_one_point(tmp_path, suffix):
    for path, points, rng in iterate_files(tmp_path, suffix):
        contents = path.read_bytes()
        if b"binary_compressed" in contents:  # LZF has no checksum, and repeats earlier bytes.
            continue
        for position in rng.integers(len(contents), size=10):
            path.write_bytes(contents[:position] + rng.bytes(1) + contents[position + 1 :])
            try:
                pos = read_cloud(path).pos
            except InputError:
                continue
            assert len(set(map(tuple, pos)) - set(map(tuple, points))) <= 1
            assert len(pos) >= len(points) - 1
