"""Files that could be misread in silence.

Each gives the right points, or an error with the cause.
"""

import json
import struct
import warnings
from concurrent.futures import ThreadPoolExecutor

import laspy
import numpy as np
import pytest
import trimesh

from lndm_pyg.errors import InputError
from lndm_pyg.io import Cloud, read_cloud, write_cloud

RNG = np.random.default_rng(0)
POINTS = (RNG.random((100, 3)) * [4, 3, 2] + [500_000, 5_400_000, 30]).round(3)
INDICES = np.arange(100)


def write_table(path, *columns, header=""):
    np.savetxt(path, np.column_stack(columns), "%.13g", ",", header=header, comments="")
    return path


def test_point_numbers_with_gap_are_skipped(tmp_path):
    cloud = read_cloud(write_table(tmp_path / "a.csv", INDICES + (INDICES >= 58), POINTS))
    assert np.array_equal(cloud.pos, POINTS)


@pytest.mark.parametrize(
    "leading",
    [
        [RNG.permutation(100)],
        [1000 + 10 * INDICES],
        [INDICES // 10, INDICES % 10],
        [INDICES % 10, INDICES // 10],
        [INDICES, INDICES % 3],
        [1000 + INDICES / 7],
    ],
    ids=["shuffled ids", "sparse ids", "row, column", "column, row", "id, class", "time"],
)
@pytest.mark.parametrize("suffix", [".csv", ".npy"])
@pytest.mark.parametrize("scale", [1, 1000], ids=["meters", "whole millimeters"])
def test_ambiguous_columns_require_xyz_columns(tmp_path, leading, suffix, scale):
    points, path = (scale * POINTS).round(3), tmp_path / f"a{suffix}"
    if suffix == ".csv":
        write_table(path, *leading, points)
    else:
        np.save(path, np.column_stack([*leading, points]))
    with pytest.raises(InputError, match="--xyz-columns"):
        read_cloud(path)
    numbers = ",".join(str(len(leading) + offset) for offset in (1, 2, 3))
    assert np.array_equal(read_cloud(path, numbers).pos, points)


def test_xyz_columns_selects_by_name(tmp_path):
    path = write_table(tmp_path / "a.csv", POINTS[:, ::-1], INDICES, header="Up,N,E,x")
    cloud = read_cloud(path, "e,n,UP")
    assert np.array_equal(cloud.pos, POINTS)
    assert cloud.fields["x_"].tolist() == INDICES.tolist()
    with pytest.raises(InputError, match="three different columns of Up, N, E, x"):
        read_cloud(path, "e,n,w")


@pytest.mark.parametrize(("mark", "separator"), [(",", "\t"), (".", ";"), (".", " "), (",", ";")])
def test_thousands_separators_are_not_read_as_decimals(tmp_path, mark, separator):
    rows = RNG.integers(600, 1400, (50, 3))
    text = "\n".join(
        separator.join(f"{value:,}".replace(",", mark) for value in row) for row in rows
    )
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match="thousands separators"):
        read_cloud(tmp_path / "a.txt")


@pytest.mark.parametrize("width", [3, 5, 6])
def test_bin_with_other_row_width_is_rejected(tmp_path, width):
    rows = RNG.random((600, 6)) * [4, 2, 1, 255, 31, 1] + [10, 3, -1, 0, 0, 0]
    rows[:, :width].astype("f4").tofile(tmp_path / "a.bin")
    with pytest.raises(InputError, match=f"has {width} floats per point"):
        read_cloud(tmp_path / "a.bin")
    rows[:, :4].astype("f4").tofile(tmp_path / "a.bin")
    assert len(read_cloud(tmp_path / "a.bin").pos) == 600


@pytest.mark.parametrize("suffix", [".csv", ".ply", ".las"])
def test_degrees_are_rejected(tmp_path, suffix):
    write_cloud(
        tmp_path / f"a{suffix}", RNG.random((100, 3)) * [4e-5, 3e-5, 2] + [8.54, 47.37, 400]
    )
    with pytest.raises(InputError, match="degrees"):
        read_cloud(tmp_path / f"a{suffix}")


def test_geographic_reference_system_is_rejected(tmp_path):
    las = laspy.create(point_format=6, file_version="1.4")
    las.header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('GEOGCS["WGS 84"]'))
    las.xyz = RNG.random((100, 3)) + [8, 47, 400]
    las.write(tmp_path / "a.las")
    with pytest.raises(InputError, match="reference system is in degrees"):
        read_cloud(tmp_path / "a.las")


ASCII_HEADERS = {
    ".pcd": "FIELDS x y z\nSIZE 4 4 4\nTYPE f f f\nWIDTH 100\nPOINTS 100\nDATA ascii",
    ".ply": "ply\nformat ascii 1.0\nelement vertex 100\n"
    + "".join(f"property float {axis}\n" for axis in "xyz")
    + "end_header",
}


@pytest.mark.parametrize("suffix", ASCII_HEADERS)
def test_ascii_floats_keep_their_digits(tmp_path, suffix):
    path, local = tmp_path / f"a{suffix}", (POINTS - POINTS[0]).round(3)
    for points, expected in ((POINTS, POINTS), (local, local.astype(np.float32))):
        np.savetxt(path, points, "%.3f", header=ASCII_HEADERS[suffix], comments="")
        assert np.array_equal(read_cloud(path).pos, expected)


def test_glb_markers_do_not_replace_points(tmp_path):
    points = RNG.random((3000, 3)).astype(np.float32)
    trimesh.Scene([trimesh.PointCloud(points), *[trimesh.creation.box()] * 2]).export(
        tmp_path / "a.glb"
    )
    cloud = read_cloud(tmp_path / "a.glb")
    assert np.array_equal(cloud.pos, points)
    assert (cloud.faces, cloud.unread) == (None, ("2 other objects of the scene",))


def test_quantized_glb_is_rejected(tmp_path):
    contents = trimesh.creation.box().export(file_type="glb")
    size = int.from_bytes(contents[12:16], "little")
    document = json.loads(contents[20 : 20 + size])
    position_index = document["meshes"][0]["primitives"][0]["attributes"]["POSITION"]
    document["accessors"][position_index] |= {"normalized": True, "componentType": 5122}
    text = json.dumps(document).encode()
    (tmp_path / "a.glb").write_bytes(
        contents[:12] + struct.pack("<I", len(text)) + b"JSON" + text + contents[20 + size :]
    )
    with pytest.raises(InputError, match="quantized"):
        read_cloud(tmp_path / "a.glb")


def test_obj_keeps_vertex_order_relative_indices_and_normals(tmp_path):
    cubes, lines = [trimesh.creation.box().apply_translation([3 * i, 0, 0]) for i in range(3)], []
    for index, cube in enumerate(cubes):
        lines += [f"usemtl m{index}", "vt 0 0", "vt 1 1"]
        lines += ["v {} {} {}".format(*vertex) for vertex in cube.vertices]
        lines += ["vn {} {} {}".format(*normal) for normal in cube.vertex_normals]
        lines += [
            "f " + " ".join(f"{i - 8}/{-1 - k % 2}/{i - 8}" for k, i in enumerate(face))
            for face in cube.faces
        ]
    (tmp_path / "a.obj").write_text("\n".join(lines))
    cloud, expected = read_cloud(tmp_path / "a.obj"), trimesh.util.concatenate(cubes)
    assert np.array_equal(cloud.pos, expected.vertices)
    assert np.array_equal(cloud.faces, expected.faces)
    np.testing.assert_allclose(cloud.fields["nz"], expected.vertex_normals[:, 2])
    assert cloud.unread == ("the texture coordinates", "the materials")


def write_las_with_many_records(path):
    write_cloud(path, POINTS)
    contents = path.read_bytes()
    path.write_bytes(contents[:100] + b"\xff" * 4 + contents[104:])


@pytest.mark.parametrize(
    ("name", "write_file", "cause"),
    [
        ("a.las", write_las_with_many_records, "metadata records"),
        (
            "a.pcd",
            lambda path: path.write_text(
                ASCII_HEADERS[".pcd"].replace("WIDTH", "COUNT 1 1 30000000\nWIDTH")
            ),
            "limit of 1,024",
        ),
        (
            "a.csv",
            lambda path: path.write_text(
                "x,y,z,note\n" + "1,2,3,a\n" * 30_000 + "1,2,3," + "a" * 100_000
            ),
            "limit of 65,536",
        ),
    ],
)
def test_oversized_declarations_are_rejected(tmp_path, name, write_file, cause):
    write_file(tmp_path / name)
    with pytest.raises(InputError, match=cause):
        read_cloud(tmp_path / name)


@pytest.mark.parametrize(
    ("valid", "invalid", "cause"),
    [
        ("SIZE 4 4 4", "SIZE 4 7 4", "SIZE '4 7 4'"),
        ("SIZE 4 4 4", "SIZE 4 2 4", "TYPE F and SIZE 2"),
        ("TYPE f f f", "TYPE f ff f", "TYPE 'F FF F'"),
        ("WIDTH 100", "WIDTH", "WIDTH ''"),
        ("WIDTH", "COUNT 1 1 -1\nWIDTH", "COUNT '1 1 -1'"),
        ("DATA ascii", "DATA text", "DATA 'text'"),
    ],
)
def test_invalid_pcd_header_entry_is_named(tmp_path, valid, invalid, cause):
    (tmp_path / "a.pcd").write_text(ASCII_HEADERS[".pcd"].replace(valid, invalid) + "\n1 2 3\n")
    with pytest.raises(InputError, match=cause):
        read_cloud(tmp_path / "a.pcd")


def test_reading_from_threads_leaves_warning_filters_unchanged(tmp_path):
    write_cloud(tmp_path / "a.csv", Cloud(RNG.random((5000, 3))))
    read_cloud(tmp_path / "a.csv")
    filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        assert {len(cloud.pos) for cloud in pool.map(read_cloud, [tmp_path / "a.csv"] * 40)} == {
            5000
        }
    assert warnings.filters == filters
