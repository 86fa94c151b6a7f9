"""What is written keeps the input's contents, and follows each format's conventions."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import laspy
import numpy as np
import plyfile
import pypcd4
import pytest
import trimesh

from lndm_pyg.errors import InputError
from lndm_pyg.files import write_atomically
from lndm_pyg.io import COLORS, Cloud, read_cloud, write_cloud

POINTS = np.random.default_rng(0).random((20, 3))


def make_colored_cloud(color, dtype):
    return Cloud(
        POINTS, {name: np.full(20, value, dtype) for name, value in zip(COLORS, color, strict=True)}
    )


@pytest.mark.parametrize("suffix", [".ply", ".npz", ".h5"])
def test_faces_are_kept(tmp_path, suffix):
    box = trimesh.creation.box()
    write_cloud(tmp_path / f"a{suffix}", Cloud(np.array(box.vertices), faces=np.array(box.faces)))
    assert np.array_equal(read_cloud(tmp_path / f"a{suffix}").faces, box.faces)
    assert suffix != ".ply" or trimesh.load(tmp_path / "a.ply").volume == pytest.approx(1)


def test_csv_fields_keep_their_bytes(tmp_path):
    rows = (
        f"{i}.5,2.0,{i % 3}.25,{1700000000123456789 + i},"
        f"1700000000.{123456789 + i},00{i % 10},Bäume"
        for i in range(200)
    )
    contents = "\n".join(["x,y,z,nanoseconds,seconds,code,label", *rows, ""]).encode("cp1252")
    (tmp_path / "a.csv").write_bytes(contents)
    write_cloud(tmp_path / "b.csv", read_cloud(tmp_path / "a.csv"))
    assert (tmp_path / "b.csv").read_bytes() == contents


@pytest.mark.parametrize("suffix", [".txt", ".csv", ".npz", ".h5", ".npy"])
def test_text_fields_are_read_back(tmp_path, suffix):
    labels = np.array(["oak tree", "", "a,b;\nc", 'say "x" #1', "Bäume"] * 4, object)
    write_cloud(tmp_path / f"a{suffix}", Cloud(POINTS, {"tree label": labels, "n": np.arange(20)}))
    cloud = read_cloud(tmp_path / f"a{suffix}")
    assert np.array_equal(cloud.pos, POINTS)
    assert cloud.fields["tree label"].tolist() == labels.tolist()


def test_omitted_contents_are_named(tmp_path):
    np.savez(tmp_path / "a.npz", pos=POINTS, pose=np.eye(4))
    with pytest.warns(UserWarning, match="not carried over: the array pose"):
        write_cloud(tmp_path / "a.ply", read_cloud(tmp_path / "a.npz"))
    las = laspy.create(point_format=6, file_version="1.4")
    las.header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["UTM 32N"]'))
    las.xyz = 100 * POINTS
    las.write(tmp_path / "a.las")
    with pytest.warns(UserWarning, match="not carried over: the reference system"):
        write_cloud(tmp_path / "a.ply", read_cloud(tmp_path / "a.las"))
    with pytest.warns(UserWarning, match="not carried over: the faces"):
        write_cloud(tmp_path / "a.pcd", Cloud(POINTS, faces=np.array([[0, 1, 2]])))


@pytest.mark.parametrize(
    ("color", "dtype"),
    [
        ((0.8, 0.4, 0.2), "f4"),
        ((204, 102, 51), "u1"),
        ((204, 102, 51), "u2"),
        ((52428, 26214, 13107), "u2"),
    ],
)
def test_colors_use_each_formats_scale(tmp_path, color, dtype):
    for suffix in ("las", "ply", "pcd"):
        write_cloud(tmp_path / f"a.{suffix}", make_colored_cloud(color, dtype))
    las = laspy.read(tmp_path / "a.las")
    vertices = plyfile.PlyData.read(tmp_path / "a.ply")["vertex"]
    pcd = pypcd4.PointCloud.from_path(tmp_path / "a.pcd")
    assert [las[name][0] for name in COLORS] == [52428, 26214, 13107]
    assert [vertices[name][0] for name in COLORS] == [204, 102, 51]
    assert vertices["red"].dtype == np.uint8
    assert pcd.decode_rgb(pcd.pc_data["rgb"])[0].tolist() == [204, 102, 51]


@pytest.mark.skipif(os.name == "nt", reason="Windows has no POSIX modes")
def test_replacement_keeps_mode_and_link(tmp_path):
    write_cloud(tmp_path / "a.ply", POINTS)
    (tmp_path / "a.ply").chmod(0o600)
    (tmp_path / "link.ply").symlink_to("a.ply")
    write_cloud(tmp_path / "link.ply", POINTS[:5])
    assert (tmp_path / "a.ply").stat().st_mode & 0o777 == 0o600
    assert len(read_cloud(tmp_path / "a.ply").pos) == 5


def test_concurrent_writes_do_not_mix(tmp_path):
    def write_and_read(index):
        points = np.random.default_rng(index).random((20_000 + index, 3))
        write_cloud(tmp_path / "shared.ply", points)
        write_cloud(path := tmp_path / f"{'a' * 100}{index}.ply", points)
        return np.array_equal(read_cloud(path).pos, points)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_and_read, range(24)))
    shared = read_cloud(tmp_path / "shared.ply").pos
    assert np.array_equal(shared, np.random.default_rng(len(shared) - 20_000).random(shared.shape))


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "No space left"), RuntimeError("No space left")]
)
def test_full_disk_is_reported_and_keeps_old_file(tmp_path, error):
    (tmp_path / "state.pt").write_text("old")
    with (
        pytest.raises(InputError, match="cannot be written: No space"),
        write_atomically(tmp_path / "state.pt"),
    ):
        raise error
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("offset", "decimals", "size"), [(25, 3, 4), (25, 8, 8), (5e6, 3, 8)])
def test_pcd_from_las_is_float32_unless_digits_would_be_lost(tmp_path, offset, decimals, size):
    points = (offset + np.random.default_rng(0).random((100, 3))).round(decimals)
    header = laspy.LasHeader()
    header.scales, header.offsets = [10.0**-decimals] * 3, [offset] * 3
    las = laspy.LasData(header)
    las.xyz = points
    las.write(tmp_path / "a.las")
    write_cloud(tmp_path / "a.pcd", read_cloud(tmp_path / "a.las"))
    assert f"SIZE {size} {size} {size}".encode() in (tmp_path / "a.pcd").read_bytes()
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.pcd").pos.round(decimals), points)


def test_repeated_pcd_field_is_named(tmp_path):
    header = "FIELDS x y z x\nSIZE 4 4 4 4\nTYPE F F F F\nWIDTH 1\nDATA ascii\n"
    (tmp_path / "a.pcd").write_text(f"{header}1 2 3 4\n")
    with pytest.raises(ValueError, match="has the field 'x' more than once"):
        read_cloud(tmp_path / "a.pcd")
