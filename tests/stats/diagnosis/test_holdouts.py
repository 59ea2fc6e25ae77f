import numpy as np
import pytest

from daskboot.stats.diagnosis.holdouts import Bags, BootstrapsOfHalf, Folds, Halves
from daskboot.stats.resampling import Population

N = 1_000
GROUPS = np.random.default_rng(0).permutation(N) % 100


def masks(scheme, population=None):
    """For each fit: how often each row is drawn, and whether it is predicted."""
    batch = scheme.batch(population or Population(N, range(N)), 7, np.array(scheme.replicates))
    predicted = np.zeros(batch.counts.shape, bool)
    for r in range(len(batch)):
        predicted[r, batch.rows[batch.span(r)]] = True
    return batch.counts, predicted


def test_folds_predict_each_row_once_from_all_the_others():
    counts, predicted = masks(Folds(replicates=range(3, 200, 10)))
    assert (predicted.sum(axis=0) == 1).all()
    assert (predicted.sum(axis=1) == 50).all()
    assert (counts == ~predicted).all()


def test_the_curves_folds_are_pairs_of_those_and_train_on_a_share():
    _, fine = masks(Folds(replicates=range(20)))
    counts, coarse = masks(Folds(replicates=range(10), training=0.25))
    assert (coarse == fine[::2] | fine[1::2]).all()
    assert counts.sum(axis=1) == pytest.approx([250] * 10, abs=15)


def test_halves_are_disjoint_and_their_bootstraps_stay_inside_the_first():
    (first, second), predicted = masks(Halves(replicates=range(2), shuffle=1))
    assert (first.sum(), second.sum(), first @ second) == (450, 450, 0)
    assert (predicted == (first + second == 0)).all()
    copies, outside = masks(BootstrapsOfHalf(replicates=range(2), shuffle=1))
    assert (outside == (first == 0)).all()
    assert not (copies * outside).any()
    assert (copies[:, first > 0] == 0).mean() == pytest.approx(np.exp(-1), abs=0.05)


SCHEMES = [
    (Folds, {"replicates": range(10), "training": 0.5, "sample": 0.6}),
    (Halves, {"replicates": range(2), "shuffle": 0}),
    (BootstrapsOfHalf, {"replicates": range(2), "shuffle": 0}),
    (Bags, {"replicates": range(3), "sample": 0.6}),
]


@pytest.mark.parametrize(("scheme", "settings"), SCHEMES)
def test_groups_and_blocks_stay_whole(scheme, settings):
    grouped = Population(N, range(N), groups=GROUPS, n_groups=100)
    for units, found in (
        (GROUPS, masks(scheme(**settings), grouped)),
        (np.arange(N) // 25, masks(scheme(**settings, block_length=25))),
    ):
        first_of_unit = np.unique(units, return_index=True)[1][units]
        assert all((mask == mask[:, first_of_unit]).all() and mask.any() for mask in found)


@pytest.mark.parametrize(("scheme", "settings"), SCHEMES)
def test_a_window_of_a_large_table_gets_its_part_of_the_whole(scheme, settings):
    n, window = 140_000, range(60_001, 135_000)
    whole = masks(scheme(**settings, block_length=2), Population(n, range(n)))
    part = masks(scheme(**settings, block_length=2), Population(n, window))
    assert all((one[:, window.start : window.stop] == other).all() for one, other in zip(whole, part, strict=True))
