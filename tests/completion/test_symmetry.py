"""Planes of symmetry, and corrections by a scan's mirror image."""

import pytest
import torch
from scipy.spatial.transform import Rotation
from support import sample_sphere
from torch.nn.functional import normalize
from torch_geometric.data import Data

from lndm_pyg.completion.symmetry import find_mirror_plane, merge_reflection


def make_surface(pos, normal):
    return Data(pos=pos, normal=normalize(normal), confidence=torch.full((len(pos),), 0.5))


def make_spheres(centers):
    directions = sample_sphere(3000)
    pos = torch.cat([0.08 * directions + torch.tensor(center) for center in centers])
    order = torch.randperm(len(pos), generator=torch.Generator().manual_seed(0))
    return make_surface(pos[order], directions.repeat(len(centers), 1)[order])


@pytest.mark.parametrize("degrees", [0, 4, -7])
def test_tilted_and_shifted_plane_is_recovered(degrees):
    surface = make_spheres([[0.2, 0, 0], [-0.2, 0, 0], [0, 0.3, 0.1], [0, -0.1, 0.35]])
    rotation = torch.tensor(Rotation.from_euler("z", degrees, degrees=True).as_matrix()).float()
    surface = make_surface(surface.pos @ rotation + 0.1, surface.normal @ rotation)
    plane = find_mirror_plane(surface, surface.pos[surface.normal[:, 0] > 0])
    torch.testing.assert_close(plane.normal, rotation[0], atol=0.005, rtol=0)
    assert abs(plane.offset - 0.1 * rotation[0].sum()) < 0.002


def test_asymmetric_shape_has_no_plane():
    surface = make_spheres([[0.4, 0, 0], [-0.1, 0, 0], [0, 0.3, 0.1], [0.05, -0.1, 0.45]])
    assert find_mirror_plane(surface, surface.pos) is None


def test_surface_moves_onto_reflection_only_where_it_is_covered():
    directions = sample_sphere(30_000)
    reflected = 0.32 * directions[directions[:, 2] > 0][::2]
    merged = merge_reflection(make_surface(0.3 * directions, directions), reflected)
    assert len(merged.pos) == len(directions) + len(reflected)
    for side, radius, confidence in ((1, 0.32, 0.7), (-1, 0.3, 0.5)):
        is_on_side = side * merged.pos[:, 2] > 0.04
        assert (merged.pos[is_on_side].norm(dim=1) - radius).abs().max() < 0.001
        assert (merged.confidence[is_on_side] - confidence).abs().max() < 1e-6


def test_reflection_that_contradicts_surface_is_ignored():
    directions = sample_sphere(2000)
    surface = make_surface(0.3 * directions, directions)
    assert torch.equal(merge_reflection(surface, 0.4 * directions).pos, surface.pos)
