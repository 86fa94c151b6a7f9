"""Depth images, E57 files and meshes, through the command line."""

from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image
from support import make_half_scan, render_table_scene

from lndm_pyg.io import Cloud, read_cloud, read_depth_image, write_cloud, write_mesh

INTRINSICS = "200,200,120,90"


@pytest.fixture
def scene(tmp_path):
    scene = render_table_scene()
    Image.fromarray((1000 * scene.pos[:, 2]).round().view(180, 240).numpy().astype(np.uint16)).save(
        tmp_path / "depth.png"
    )
    Image.fromarray((5 * (scene.ids + 1)).view(180, 240).numpy().astype(np.uint8)).save(
        tmp_path / "mask.png"
    )
    return scene


def test_depth_image_is_back_projected(scene, tmp_path):
    cloud = read_depth_image(
        tmp_path / "depth.png", [200, 200, 120, 90], 0.002, tmp_path / "mask.png"
    )
    np.testing.assert_allclose(cloud.pos, 2 * scene.pos, atol=0.002)
    assert np.unique(cloud.fields["instance_id"]).tolist() == [-1, 5, 10]
    assert cloud.sensor_position.tolist() == [0, 0, 0]


@pytest.mark.parametrize(("option", "expected_ids"), [("", [0, 1]), ("--mask mask.png", [5, 10])])
def test_depth_image_gives_points_mesh_and_pictures(lndm, scene, option, expected_ids):
    command = f"complete depth.png -o out.ply --intrinsics {INTRINSICS} --weights starter"
    status, out, _ = lndm(f"{command} {option} --mesh-output mesh.stl --picture result.png")
    assert status == 0 and "a scene of 2 objects" in out
    fields = read_cloud("out.ply").fields
    assert (fields["generated"] == 0).sum() == len(scene.pos)
    assert np.unique(fields["instance_id"][fields["generated"] == 1]).tolist() == expected_ids
    assert trimesh.load("mesh.stl").is_watertight
    pictures = []
    for arguments in (
        "out.ply",
        "out.ply --color confidence",
        "out.ply --color instance",
        "mesh.stl",
    ):
        assert lndm(f"show {arguments} -o view.png")[0] == 0
        pictures.append(Path("view.png").read_bytes())
    assert len(set(pictures)) == 4
    assert lndm("show mesh.stl -o view.html")[0] == 0
    assert '"type":"mesh3d"' in Path("view.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("depth.png", "depth.png: a depth image requires --intrinsics"),
        (f"mask.png --intrinsics {INTRINSICS}", "mask.png: is 8-bit"),
        (f"color.png --intrinsics {INTRINSICS}", "color.png: is a color image"),
        (f"empty.png --intrinsics {INTRINSICS}", "empty.png: has no pixel with a measured depth"),
        (
            f"depth.png --intrinsics {INTRINSICS} --mask color.png",
            "color.png: has 4 x 3 pixels, but",
        ),
        ("depth.png --intrinsics 200,200", "intrinsics must be FX,FY,CX,CY"),
        ("depth.png --intrinsics 200,200,640,360", "so CX,CY cannot be 640,360"),
        (f"depth.png --intrinsics {INTRINSICS} --depth-scale 0", "depth_scale must be above 0"),
        ("scan.ply --mask mask.png", "require --intrinsics"),
        ("scan.ply --mesh-output scan.ply", "scan.ply: is an input"),
        ("scan.ply --mesh-output out.ply", "out.ply: is also the output of the points"),
        ("scan.ply --mesh-output mesh.las", "mesh.las: cannot write a mesh in this format"),
        (f"depth.png --intrinsics {INTRINSICS} --picture depth.png", "depth.png: is an input"),
    ],
)
def test_bad_input_is_named(lndm, scene, arguments, message):
    Image.new("RGB", (4, 3)).save("color.png")
    Image.fromarray(np.zeros((180, 240), np.uint16)).save("empty.png")
    write_cloud("scan.ply", make_half_scan())
    status, _, error = lndm(f"complete {arguments} -o out.ply")
    assert status == 1 and message in error
    assert not Path("out.ply").exists()


@pytest.mark.parametrize("suffix", ["ply", "obj", "stl", "glb"])
@pytest.mark.parametrize("offset", [0, 5e6])
def test_mesh_formats_keep_geometry_and_colors(tmp_path, suffix, offset):
    sphere, path = trimesh.creation.icosphere(2), tmp_path / f"mesh.{suffix}"
    colors = dict.fromkeys(("red", "green", "blue"), np.full(len(sphere.vertices), 0.2))
    mesh = Cloud(np.array(sphere.vertices) + offset, colors, np.array(sphere.faces))
    if suffix == "stl" and offset:
        with pytest.raises(ValueError, match="float32 cannot resolve"):
            write_mesh(path, mesh)
        return
    write_mesh(path, mesh)
    actual = read_cloud(path)
    np.testing.assert_allclose(actual.get_triangles() - offset, sphere.triangles, atol=1e-6)
    assert suffix == "stl" or np.isclose(actual.fields["red"][0], [51, 0.2]).any()


@pytest.mark.parametrize("scan_count", [1, 2])
def test_e57_scans_are_merged_in_their_poses(tmp_path, scan_count):
    pye57, points = pytest.importorskip("pye57"), make_half_scan(50)
    columns = {
        f"cartesian{axis}": values.copy() for axis, values in zip("XYZ", points.T, strict=True)
    }
    columns |= {f"color{name}": np.arange(50, dtype=np.uint8) for name in ("Red", "Green", "Blue")}
    with pye57.E57(str(tmp_path / "scan.e57"), mode="w") as file:
        for index in range(scan_count):  # Half a turn about z.
            file.write_scan_raw(
                columns, rotation=np.array([0, 0, 0, 1.0]), translation=np.array([index, 2.0, 3])
            )
    cloud = read_cloud(tmp_path / "scan.e57")
    np.testing.assert_allclose(
        cloud.pos[-50:], points * [-1, -1, 1] + [scan_count - 1, 2, 3], atol=1e-5
    )
    assert cloud.fields["red"][-1] == 49
    assert np.array_equal(cloud.sensor_position, [0, 2, 3] if scan_count == 1 else None)


@pytest.mark.parametrize(
    ("size", "viewpoint", "expected"),
    [("4 1", "0 0 0", None), ("4 1", "1 2 3", [1, 2, 3]), ("2 2", "0 0 0", [0, 0, 0])],
)
def test_pcd_viewpoint_is_sensor_unless_it_is_default(tmp_path, size, viewpoint, expected):
    header = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {}\nHEIGHT {}\n".format(*size.split())
    (tmp_path / "a.pcd").write_text(
        f"{header}VIEWPOINT {viewpoint} 1 0 0 0\nDATA ascii\n" + "1 2 4\n" * 4
    )
    assert np.array_equal(read_cloud(tmp_path / "a.pcd").sensor_position, expected)
