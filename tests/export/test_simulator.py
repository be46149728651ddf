import pytest
import torch

from octexport.simulator import CASES, simulate_bscans, simulate_volume


@pytest.mark.parametrize("case", CASES)
def test_labels_are_ordered_and_a_seed_decides_everything(case):
    first, again, other = (simulate_bscans((3, 192, 128), seed, CASES[case]) for seed in (1, 1, 2))
    assert all(torch.equal(*pair) for pair in zip(first, again)) and not torch.equal(first.image, other.image)
    assert (first.surfaces.diff(dim=1) > -1e-3).all()
    assert first.image.min() >= 0 and first.image.max() <= 1


def test_the_ilm_lies_on_the_edge_that_one_sees(simulated):
    _, truth = simulated
    rows = truth.surfaces[:, :1].round().long() + torch.arange(-4, 5).view(-1, 1)
    assert truth.image.gather(1, rows).mean((0, 2)).diff().argmax() == 3
    assert truth.fluid.max() < 0.01


def test_a_volume_is_one_eye_with_its_fovea_where_asked():
    _, truth = simulate_volume((63, 256, 248), seed=4, fovea_um=(500, -300))
    inner = truth.surfaces[:, 4] - truth.surfaces[:, 0]
    assert divmod(int(inner.argmin()), 248) == pytest.approx((28, 143.5), abs=1)
    assert inner.diff(dim=0).abs().mean() < inner.std() / 5
