import json

import laspy
import numpy as np
import pytest
import support
from support import make_half_scan

from lndm_pyg import complete
from lndm_pyg.io import Cloud, read_cloud, read_kitti_boxes, write_cloud


@pytest.mark.parametrize("suffix", ["ply", "pcd", "las", "laz", "csv", "txt", "npz", "h5"])
def test_nothing_is_lost_and_new_points_are_marked(lndm, suffix):
    fields = {"intensity": np.arange(400, dtype=np.uint16)} | dict.fromkeys(
        ["red", "green", "blue"], np.full(400, 9, np.uint8)
    )
    write_cloud(f"in.{suffix}", Cloud(make_half_scan() * 4 + [500_000, 5_400_000, 30], fields))
    status, out, _ = lndm(f"complete in.{suffix} -o out.{suffix} --points 100")
    assert (status, "up axis z" in out) == (0, True)
    before, after = read_cloud(f"in.{suffix}"), read_cloud(f"out.{suffix}")
    assert np.array_equal(after.pos[:400], before.pos)
    assert all(
        np.array_equal(after.fields[name][:400], values) for name, values in before.fields.items()
    )
    assert after.fields["generated"].tolist() == [0] * 400 + [1] * 100
    lndm(f"complete in.{suffix} -o new.ply --points 100 --only-new")
    np.testing.assert_allclose(read_cloud("new.ply").pos, after.pos[400:], rtol=0, atol=1e-3)


def test_padding_is_reported_and_float32_stays_float32(lndm, tmp_path):
    write_cloud("in.pcd", np.pad(make_half_scan().astype(np.float32), ((0, 48), (0, 0))))
    assert (
        "up axis y, 48 rows of (0, 0, 0) dropped"
        in lndm("complete in.pcd -o out.pcd --aligned --picture a.png")[1]
    )
    assert b"SIZE 4 4 4 1\n" in (tmp_path / "out.pcd").read_bytes()
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_invalid_file_in_directory_does_not_stop_rest(lndm, tmp_path):
    for index in range(10):
        write_cloud(f"in/deep/{index}.ply", make_half_scan(seed=index))
    support.write_modelnet(tmp_path / "in" / "meshes")
    (tmp_path / "in/deep/3.ply").write_bytes(b"ply\n")
    write_cloud("in/few.xyz", np.eye(3))
    status, _, errors = lndm("complete in -o out")
    assert (status, len(list(tmp_path.glob("out/**/*.*")))) == (1, 19)
    assert [line.split(": ")[1] for line in errors.splitlines()[:2]] == [
        "in/deep/3.ply",
        "in/few.xyz",
    ]
    assert errors.endswith("2 of 21 scans failed\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("complete a.ply -o a.ply", "never overwritten"),
        ("complete a.ply -o link.ply", "never overwritten"),
        ("complete a.ply -o new/../a.ply", "never overwritten"),
        ("complete a.ply -o b.ply --format las", "contradicts --format"),
        ("complete a.ply -o b.ply --device tpu", "device 'tpu' is not available"),
        ("complete a.ply -o b.ply --up w", "up must be"),
        ("complete a.ply -o b.ply --sensor-position 1,2", "sensor_position must be"),
        ("eval pcn --set augment.noise=1", "augment.noise has no effect"),
        ("eval pcn --set data.missing=0.5", "data.missing has no effect"),
        ("train pcn --set data.views=3", "data.views has no effect"),
        ("train pcn --set loss.even=-1", "loss.even should be"),
        ("train folder --up w", "data.up: up must be"),
        ("complete . -o .", "never overwritten"),
        ("complete a.ply a.xyz -o out --format las", "would be written for both"),
        ("complete absent.ply -o b.ply", "absent.ply: no such file"),
        ("complete a.ply -o b.docx", "cannot write this file format"),
        ("complete a.ply -o a.xyz/b.ply", "cannot be written"),
        ("complete a.ply -o b.ply --weights a.xyz", "a.xyz: not a readable weights file"),
        ("complete a.ply -o b.ply --points 0", "num_points must be"),
        ("complete a.ply -o b.ply --picture b.gif", "must end in .png"),
        ("complete a.ply -o b.ply --boxes a.xyz", "must be passed together"),
        ("eval pcn --data . --weights absent", "absent: no such file"),
        ("train shapes", "unknown recipe 'shapes'"),
    ],
)
def test_errors_are_one_line_and_leave_nothing(lndm, tmp_path, command, message):
    for name in ("a.ply", "a.xyz"):
        write_cloud(name, make_half_scan())
    (tmp_path / "link.ply").symlink_to("a.ply")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, errors = lndm(command)
    assert (status, errors.count("\n"), message in errors) == (1, 1, True), errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_real_kitti_frame(lndm, weights_path, extract_test_data):
    base = extract_test_data("kitti") / "training"
    label, calib = base / "label_2/000114.txt", base / "calib/000114.txt"
    assert (
        "7 of 8 boxes"
        in lndm(f"complete {base}/velodyne/000114.bin -o a.las --boxes {label} --calib {calib}")[1]
    )
    las = laspy.read("a.las")
    cars = las.xyz[las.generated == 1].reshape(7, -1, 3)
    scene = read_cloud(base / "velodyne/000114.bin").pos
    for car, box in zip(cars, read_kitti_boxes(label, calib), strict=False):
        expected = complete(scene[box.contains(scene)], weights_path, boxes=[box])[-len(car) :]
        np.testing.assert_allclose(car, expected, atol=1e-3)


def test_train_on_own_clouds_then_eval_and_resume(lndm, weights_path):
    for index in range(20):
        write_cloud(f"own/{index}.ply", support.sample_furniture(200 + 10 * index, index))
    assert (
        "(mean)"
        in lndm(
            f"train folder --data own --out run --epochs 1 --init {weights_path} --set data.views=1"
        )[1]
    )
    assert lndm("train folder --out run --resume --epochs 2")[2].startswith("epoch 2.0")
    results = json.loads(lndm("eval folder --data own --weights run --json")[1])
    assert results["mean"].keys() >= {"cd_l1", "cd_l2", "f_score"}
    assert results["categories"] == {"all": results["mean"]}


def test_demo_and_info(lndm, tmp_path):
    assert lndm("demo -o out")[0] == 0
    assert read_cloud("out/completed.ply").fields["generated"].sum() > 500
    assert (tmp_path / "out/completed.png").exists()
    assert "backend cpu" in lndm("info")[1]
