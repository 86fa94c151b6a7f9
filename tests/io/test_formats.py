import json
import struct

import laspy
import numpy as np
import plyfile
import pypcd4
import pytest
import trimesh

from lndm_pyg.io import FORMATS, Cloud, read_cloud, write_cloud

SURVEY = np.array([500_000.123, 5_400_000.456, 30.789])
WRITABLE = [suffix for suffix, file_format in FORMATS.items() if file_format.writer]


def make_cloud(count=50, origin=0.0):
    rng = np.random.default_rng(0)
    fields = {name: rng.integers(0, 256, count, np.uint8) for name in ("red", "green", "blue")}
    fields |= {"intensity": rng.integers(0, 9999, count, np.uint16), "time": rng.random(count)}
    return Cloud(4 * rng.random((count, 3)) + origin, fields)


def test_real_files_give_their_recorded_counts_and_bounds(extract_test_data):
    directory = extract_test_data("formats") / "formats"
    for name, expected in json.loads((directory / "expected.json").read_text()).items():
        pos = read_cloud(directory / name).pos
        assert (len(pos), pos.dtype) == (expected["points"], np.float64), name
        np.testing.assert_allclose(
            [pos.min(0), pos.max(0)], [expected["min"], expected["max"]], 1e-7, 1e-6, err_msg=name
        )


@pytest.mark.parametrize("suffix", [suffix for suffix in WRITABLE if suffix != ".bin"])
def test_survey_coordinates_and_fields_are_preserved(tmp_path, suffix):
    cloud = make_cloud(origin=SURVEY)
    write_cloud(tmp_path / f"a{suffix.upper()}", cloud)
    backward_distances = read_cloud(tmp_path / f"a{suffix.upper()}")
    np.testing.assert_allclose(
        backward_distances.pos, cloud.pos, rtol=0, atol=1e-8 if "la" in suffix else 0
    )
    for name, values in cloud.fields.items():
        kept = (
            [backward_distances.fields[name]]
            if name in backward_distances.fields
            else backward_distances.fields.values()
        )
        widened = values * (257.0 if "la" in suffix and values.dtype == np.uint8 else 1)
        assert any(np.array_equal(widened, column) for column in kept), name


def test_format_that_would_lose_data_is_rejected(tmp_path):
    for name, cloud, cause in [
        ("a.bin", Cloud(make_cloud(origin=SURVEY).pos), "would round"),
        ("a.bin", make_cloud(), "cannot store the field 'red'"),
        (
            "a.ply",
            Cloud(np.eye(3), {"label": np.array(["a", "b", "c"])}),
            "cannot store the text field",
        ),
        ("a.obj", make_cloud(), "cannot write this file format"),
    ]:
        with pytest.raises(ValueError, match=f"{name}: {cause}"):
            write_cloud(tmp_path / name, cloud)
    assert not any(tmp_path.iterdir())


def test_other_readers_see_fields(tmp_path):
    cloud = make_cloud()
    for suffix in ("ply", "pcd"):
        write_cloud(tmp_path / f"a.{suffix}", cloud)
    ply, pcd = trimesh.load(tmp_path / "a.ply"), pypcd4.PointCloud.from_path(tmp_path / "a.pcd")
    colors = np.stack([cloud.fields[name] for name in ("red", "green", "blue")], axis=1)
    assert np.array_equal(ply.vertices, cloud.pos)
    assert np.array_equal(ply.colors[:, :3], colors)
    assert np.array_equal(pcd.decode_rgb(pcd.pc_data["rgb"]), colors)
    assert np.array_equal(pcd.pc_data["intensity"], cloud.fields["intensity"])


@pytest.mark.parametrize(("version", "point_format"), [("1.2", 3), ("1.4", 7)])
def test_las_keeps_its_records_and_refines_coarse_scale(tmp_path, version, point_format):
    las = laspy.create(point_format=point_format, file_version=version)
    las.header.scales, las.header.offsets = [0.01] * 3, SURVEY.round()
    las.header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["UTM 32N"]'))
    las.add_extra_dim(laspy.ExtraBytesParams("normal", "3f4"))
    las.xyz, las.classification = make_cloud(origin=SURVEY).pos, np.arange(50) % 20
    las.normal = np.ones((50, 3))
    las.write(tmp_path / "in.las")
    cloud = read_cloud(tmp_path / "in.las")
    write_cloud(tmp_path / "same.laz", cloud)
    same = laspy.read(tmp_path / "same.laz")
    assert np.array_equal(same.points.array, las.points.array)
    assert same.header.vlrs.get("WktCoordinateSystemVlr")[0].string == 'PROJCS["UTM 32N"]'
    write_cloud(tmp_path / "moved.las", Cloud(cloud.pos + 0.004, cloud.fields, header=cloud.header))
    np.testing.assert_allclose(
        read_cloud(tmp_path / "moved.las").pos, cloud.pos + 0.004, rtol=0, atol=1e-3
    )


@pytest.mark.parametrize("suffix", ["off", "obj", "stl", "glb", "ply"])
def test_meshes(tmp_path, suffix):
    trimesh.creation.box([1, 2, 3]).export(tmp_path / f"box.{suffix}")
    mesh = read_cloud(tmp_path / f"box.{suffix}")
    assert (len(mesh.faces), np.ptp(mesh.pos, axis=0).tolist()) == (12, [1, 2, 3])
    assert mesh.up == ("y" if suffix == "glb" else None)
    data = (tmp_path / f"box.{suffix}").read_bytes()
    if suffix != "obj":  # It has no counts to check.
        (tmp_path / f"cut.{suffix}").write_bytes(data[: -len(data) // 5])
        with pytest.raises(ValueError, match=f"cut.{suffix}: "):
            read_cloud(tmp_path / f"cut.{suffix}")


@pytest.mark.parametrize("suffix", WRITABLE)
@pytest.mark.parametrize("fault", ["empty", "cut", "mislabelled"])
def test_invalid_file_gets_one_line_that_names_it(tmp_path, suffix, fault):
    path = tmp_path / f"bad{suffix}"
    write_cloud(path, Cloud(make_cloud().pos.astype(np.float32).astype(float)))
    write_cloud(
        other := tmp_path / ("other.npz" if suffix == ".ply" else "other.ply"), make_cloud()
    )
    path.write_bytes(
        {"empty": b"", "cut": path.read_bytes()[:-41], "mislabelled": other.read_bytes()}[fault]
    )
    with pytest.raises(ValueError, match=rf"^\S+bad{suffix}: [^\n]+$"):
        read_cloud(path)


@pytest.mark.parametrize(
    ("count", "cause"),
    [(100, "declares 100|early end"), (90_000_000, "truncated"), (10**9, "limit")],
)
@pytest.mark.parametrize("suffix", ["ply", "pcd", "pts", "npy", "las"])
def test_header_that_declares_too_many_points(tmp_path, suffix, count, cause):
    path = tmp_path / f"a.{suffix}"
    write_cloud(path, make_cloud(60).pos)
    data = path.read_bytes()
    if suffix == "las":
        data = data[:247] + struct.pack("<Q", count) + data[255:]
    elif suffix == "npy":
        data = data.replace(b"(60, 3), }" + b" " * (len(str(count)) - 2), b"(%d, 3), }" % count)
    else:
        data = data.replace(b"60\n", b"%d\n" % count, 2 if suffix == "pcd" else 1)
    path.write_bytes(data)
    with pytest.raises(ValueError, match=f"{cause}|truncated: its header declares shape .100,"):
        read_cloud(path)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(ValueError, match="pickled"):
        read_cloud(tmp_path / "a.npy")


def test_nan_rows_are_dropped_with_their_fields(tmp_path):
    rows = np.array(
        [(1, 2, 3, 7), (np.nan, 0, 0, 8), (4, 5, 6, 9)],
        [(name, "f4") for name in ("X", "Y", "Z", "id")],
    )
    plyfile.PlyData([plyfile.PlyElement.describe(rows, "vertex")], text=True).write(
        tmp_path / "a.ply"
    )
    cloud = read_cloud(tmp_path / "a.ply")
    assert (cloud.fields["id"].tolist(), cloud.skipped) == ([7, 9], 1)
