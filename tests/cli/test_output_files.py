"""What ``lndm complete`` writes, and what it must never overwrite."""

import os

import laspy
import numpy as np
import pytest
import support
from scipy.spatial import KDTree
from support import make_half_scan

from lndm_pyg.io import COLORS, Cloud, read_cloud, write_cloud

SCAN = make_half_scan()


def test_scans_in_output_directory_among_inputs_are_kept(lndm, tmp_path):
    for name in ("project/a.ply", "project/raw/a.ply"):
        write_cloud(name, SCAN)
    contents = (tmp_path / "project/raw/a.ply").read_bytes()
    status, _, errors = lndm("complete project -o project/raw")
    assert (status, "is among the inputs" in errors) == (1, True)
    assert (tmp_path / "project/raw/a.ply").read_bytes() == contents
    assert [lndm("complete project -o project/results")[0] for _ in range(2)] == [0, 0]
    assert len(list(tmp_path.glob("project/results/**/*.ply"))) == 2


def test_final_slash_selects_directory(lndm, tmp_path):
    write_cloud("a.ply", SCAN)
    assert lndm("complete a.ply -o out.v2/ --format las")[0] == 0
    assert (tmp_path / "out.v2/a.las").is_file()


@pytest.mark.skipif(os.name != "posix", reason="requires POSIX file names and links")
def test_unusual_file_names_give_no_traceback(lndm, tmp_path):
    name = os.fsdecode(b"B\xe4ume.ply")
    write_cloud(name, SCAN)
    assert lndm(f"complete {name} -o out/ --picture a.png")[0] == 0
    (tmp_path / "loop.ply").symlink_to("loop.ply")
    for command in (
        f"{'a' * 300}.ply -o b.ply",
        f"{name} -o {'b' * 300}.ply",
        "loop.ply -o b.ply",
        f"{name} -o loop.ply/b.ply",
    ):
        status, _, errors = lndm(f"complete {command}")
        assert (status, errors.count("\n"), errors.startswith("error: ")) == (1, 1, True)


@pytest.mark.parametrize("source", ["a.las", "a.ply"])
def test_las_points_are_synthetic_single_returns(lndm, source):
    write_cloud(source, SCAN)
    lndm(f"complete {source} -o b.las --points 100")
    las = laspy.read("b.las")
    assert np.array(las.synthetic).tolist() == [0] * 400 + [1] * 100
    assert set(np.array(las.return_number)) == set(np.array(las.number_of_returns)) == {1}
    assert las.header.number_of_points_by_return[0] == 500


def test_other_fields_come_from_nearest_measured_point(lndm):
    las = laspy.create(point_format=3, file_version="1.2")
    las.header.scales = [1e-5] * 3
    las.add_extra_dim(laspy.ExtraBytesParams("kelvin", "u2", scales=[0.01], offsets=[200]))
    las.xyz, las.kelvin, las.gps_time = SCAN, 280 + np.arange(400) / 100, 1e5 + np.arange(400)
    for name in COLORS:
        las[name] = np.full(400, 200)
    las.write("a.las")
    assert lndm("complete a.las -o b.las --points 100")[0] == 0
    result = laspy.read("b.las")
    nearest = KDTree(SCAN).query(result.xyz[400:])[1]
    assert np.mean(result.gps_time[400:] == las.gps_time[nearest]) > 0.97
    assert np.array(result.kelvin).min() >= 280
    assert result.red.max() == 255


@pytest.mark.parametrize(
    "weights", ["", f"--weights {support.ACADEMIC_WEIGHTS}", "--weights starter"]
)
@pytest.mark.parametrize(("suffix", "prefix"), [("ply", "n"), ("pcd", "normal_")])
def test_generated_normals_have_unit_length(lndm, weights, suffix, prefix):
    write_cloud(
        "a.ply", Cloud(SCAN, {"nx": np.ones(400), "ny": np.zeros(400), "nz": np.zeros(400)})
    )
    lndm(f"complete a.ply -o b.{suffix} --points 99 {weights}")
    normals = np.stack([read_cloud(f"b.{suffix}").fields[prefix + axis] for axis in "xyz"], 1)
    assert len(normals) > 400 and (normals[:400] == [1, 0, 0]).all()
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, atol=1e-5)


def test_distant_float32_scan_stays_float32(lndm, tmp_path):
    write_cloud("a.pcd", (SCAN + [25, 0, 0]).astype(np.float32))
    lndm("complete a.pcd -o b.pcd")
    assert b"SIZE 4 4 4 1\n" in (tmp_path / "b.pcd").read_bytes()


def test_signed_up_and_xyz_columns(lndm):
    write_cloud("z.ply", SCAN)
    np.savetxt("y.txt", np.c_[np.arange(400) // 20, SCAN[:, [0, 2, 1]] * [1, -1, 1]])
    lndm("complete z.ply -o z_out.ply")
    assert (
        "up axis -y"
        in lndm("complete y.txt -o y_out.ply --up=-y --xyz-columns 2,3,4 --device cpu")[1]
    )
    expected = read_cloud("z_out.ply").pos[:, [0, 2, 1]] * [1, -1, 1]
    np.testing.assert_allclose(read_cloud("y_out.ply").pos, expected, atol=1e-5)
