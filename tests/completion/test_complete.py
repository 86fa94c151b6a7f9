import numpy as np
import pytest
import torch
from support import TINY, make_half_scan
from torch_geometric.data import Batch, Data

from lndm_pyg import Completer, complete
from lndm_pyg.geometry import get_z_up_rotation, make_z_rotation
from lndm_pyg.io import Box
from lndm_pyg.models import Predictor, build_model
from lndm_pyg.transforms import Normalizer

SCAN = make_half_scan()


@pytest.fixture(scope="module")
def model(weights_path):
    return Completer(weights_path, "cpu")


def test_input_is_kept_and_result_repeats(weights_path):
    result = complete(SCAN, weights_path, num_points=1000)
    assert result.shape == (1400, 3)
    assert np.array_equal(result[:400], SCAN)
    assert np.array_equal(result, complete(SCAN, weights_path, num_points=1000))


@pytest.mark.parametrize(
    ("scale", "shift"), [(1000, (50, -20, 7)), (1, (500_000, 4_000_000, 100)), (1e-3, 0)]
)
@pytest.mark.parametrize("angle", [0, np.pi / 2, 2.0])
def test_result_follows_unit_position_and_heading(model, scale, shift, angle):
    def move(points):
        return scale * points @ make_z_rotation(angle) + shift

    np.testing.assert_allclose(model(move(SCAN)), move(model(SCAN)), rtol=0, atol=1e-4 * scale)


@pytest.mark.parametrize("up", ["x", "y"])
def test_any_up_axis(model, up):
    np.testing.assert_allclose(
        model(SCAN @ get_z_up_rotation(up).T, up) @ get_z_up_rotation(up), model(SCAN), atol=1e-5
    )


def test_padding_and_outliers_do_not_affect_frame(model):
    scan = SCAN[:300] + 5
    with pytest.warns(UserWarning, match="1748 rows"):
        assert np.array_equal(model(np.pad(scan, ((0, 1748), (0, 0)))), model(scan))
    with_outliers = np.concatenate([scan, [[90, 0, 0], [5, 5, -40]]])
    assert np.array_equal(model(with_outliers), np.concatenate([with_outliers, model(scan)[300:]]))


def test_container_type_is_preserved(model):
    pos = torch.tensor(SCAN).float()
    assert (model(pos).dtype, model(pos.numpy()).dtype) == (torch.float32, np.float32)
    assert model(torch.stack([pos, pos])).shape == (2, 656, 3)
    data = Data(pos=pos, x=torch.ones(400, 2), y=torch.tensor([3]))
    result = model(data)
    assert (result.x.sum(), result.generated.sum(), result.y, len(data.pos)) == (800, 256, 3, 400)
    assert model(
        Batch.from_data_list([data, Data(pos=pos[:9], x=data.x[:9], y=data.y)])
    ).ptr.tolist() == [0, 656, 921]
    listed = model([SCAN[: 20 + size] for size in range(11)])
    np.testing.assert_allclose(listed[10], model(SCAN[:30]), atol=1e-5)


def test_benchmark_model_follows_scan_unless_it_is_aligned():
    normalizer = Normalizer(frame="dataset", up="y", center=(0.1, 0, 0), radius=0.8)
    model = Completer(Predictor(build_model("paper", **TINY["paper"]), normalizer, "gap"), "cpu")
    direct = model.predictor.network.eval()(Data(pos=torch.tensor(SCAN).float())).points[0].detach()
    np.testing.assert_allclose(model(SCAN, aligned=True)[400:], direct, atol=1e-6)
    with pytest.warns(UserWarning, match="frame"):
        np.testing.assert_allclose(model(100 * SCAN + 7), 100 * model(SCAN) + 7, atol=1e-3)
    assert len(model(SCAN, aligned=True, num_points=10)) == 410
    with pytest.raises(ValueError, match="at most 128"):
        model(SCAN, aligned=True, num_points=129)


def test_each_box_of_scene_is_completed_in_place(model):
    positions = [np.array([10.0, 0, 0]), np.array([0.0, -7, 1])]
    scene = np.concatenate([SCAN + position for position in positions])
    boxes = [Box.upright(position, [2, 2, 2], 0.3) for position in [*positions, np.full(3, 50.0)]]
    expected = [model(SCAN)[400:] + position for position in positions]
    np.testing.assert_allclose(
        model(scene, boxes=boxes), np.concatenate([scene, *expected]), atol=1e-4
    )


def test_no_new_point_lies_outside_its_box(model):
    box = Box.upright(SCAN[0], [0.2, 0.1, 0.1], 0.3)
    new = model(SCAN, boxes=[box])[400:]
    assert len(new) == 256
    assert Box(box.center, box.size + 1e-9, box.axes).contains(new).all()


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (np.empty((0, 3)), "has 0 points"),
        (SCAN[:3], "at least 6"),
        (np.ones((50, 3)), "coincide"),
        (SCAN.T, "shape"),
        (SCAN * np.nan, "NaN"),
        ([SCAN, SCAN[:2]], "cloud 1"),
    ],
)
def test_invalid_clouds_are_rejected(model, points, message):
    with pytest.raises(ValueError, match=message):
        model(points)
