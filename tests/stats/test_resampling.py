import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from daskboot import BlockBootstrap, Bootstrap, InputError
from daskboot.stats.resampling import Listed, Population
from daskboot.stats.streams import BLOCK


def counts(scheme, n, replicates=range(50), seed=0, window=None, **population):
    return scheme.batch(Population(n, window or range(n), **population), seed, np.array(replicates)).counts


def classes(labels, window=None):
    start, stop = (window.start, window.stop) if window else (0, len(labels))
    starts = np.bincount(labels[:start], minlength=3)
    return {"labels": labels[start:stop], "class_sizes": np.bincount(labels), "class_starts": starts}


@pytest.mark.parametrize("n", [7, 1000, 2 * BLOCK + 5])
def test_a_bootstrap_draws_n_rows_with_binomial_counts(n):
    drawn = counts(Bootstrap(), n, range(max(4, 200_000 // n)))
    assert (drawn.sum(axis=1) == n).all()
    observed = np.bincount(np.minimum(drawn.ravel(), 4))
    expected = np.append(stats.binom.pmf(range(4), n, 1 / n), stats.binom.sf(3, n, 1 / n)) * drawn.size
    assert stats.chisquare(observed, expected).pvalue > 1e-3


@pytest.mark.parametrize("scheme", [Bootstrap(), Bootstrap(0.4, replace=False), BlockBootstrap(7)])
def test_every_row_is_equally_likely(scheme):
    totals = counts(scheme, 40, range(4000)).sum(axis=0)
    assert np.abs(totals / totals.mean() - 1).max() < 0.07


def test_replicates_and_seeds_are_uncorrelated():
    drawn = np.vstack([counts(Bootstrap(), 5000, range(10), seed) for seed in range(4)])
    assert np.abs(np.corrcoef(drawn) - np.eye(40)).max() < 0.06


def test_a_replicate_does_not_depend_on_its_batch():
    assert (counts(Bootstrap(), 99, [3, 13, 23])[1] == counts(Bootstrap(), 99, [13])[0]).all()


@pytest.mark.parametrize(
    "scheme",
    [
        Bootstrap(),
        Bootstrap(1000),
        Bootstrap(0.5, replace=False),
        Bootstrap(stratify=True),
        BlockBootstrap(1000),
        Listed([np.arange(0, BLOCK * 2, 3), [5, 5, BLOCK]]),
    ],
)
@pytest.mark.parametrize("window", [range(10, 500), range(BLOCK - 3, 2 * BLOCK + 9), range(BLOCK, 2 * BLOCK)])
def test_a_window_draws_its_own_part_of_the_whole(scheme, window):
    n = 2 * BLOCK + 100
    labels = np.random.default_rng(0).integers(3, size=n)
    whole = counts(scheme, n, [0, 1], **classes(labels))
    part = counts(scheme, n, [0, 1], window=window, **classes(labels, window))
    assert (part == whole[:, window.start : window.stop]).all()


@pytest.mark.parametrize("n", [50, BLOCK + 50])
def test_without_replacement_no_row_repeats(n):
    drawn = counts(Bootstrap(0.3, replace=False), n, range(3))
    assert drawn.max() == 1
    assert (drawn.sum(axis=1) == round(0.3 * n)).all()


def test_stratified_draws_keep_each_class_at_its_size():
    labels = np.array([0] * 50 + [1] * 3 + [2] * 17)[np.random.default_rng(0).permutation(70)]
    drawn = counts(Bootstrap(stratify=True), 70, **classes(labels))
    assert (drawn @ np.eye(3)[labels] == [50, 3, 17]).all()


def test_groups_are_drawn_whole():
    groups = np.array([0, 1, 0, 2, 2, 2, 3, 4])
    drawn = counts(Bootstrap(), 8, groups=groups, n_groups=5)
    first = [0, 1, 3, 6, 7]
    assert (drawn == drawn[:, first][:, groups]).all()
    assert (drawn[:, first].sum(axis=1) == 5).all()


def test_a_bootstrap_is_shuffled_by_its_seed_and_blocks_and_listed_rows_are_not():
    def batch(scheme):
        return scheme.batch(Population(50, range(50)), 0, np.arange(2))

    shuffled = batch(Bootstrap())
    assert sorted(shuffled.drawn(1)) == list(shuffled.in_order().drawn(1)) != list(shuffled.drawn(1))
    assert list(shuffled.only(1).drawn(0)) == list(shuffled.drawn(1))
    assert (np.diff(batch(BlockBootstrap(5)).only(1).drawn(0)) >= 0).all()
    assert list(batch(Listed([[1], [9, 2, 9]])).in_order().drawn(1)) == [9, 2, 9]


@pytest.mark.parametrize("stratify", [2, 0.5, {"a": 1}])
def test_a_senseless_stratify_is_refused(stratify):
    with pytest.raises(InputError, match="stratify"):
        Bootstrap(stratify=stratify)


def test_blocks_are_runs_of_consecutive_rows_that_total_n():
    drawn = counts(BlockBootstrap(10), 103)
    assert (drawn.sum(axis=1) == 103).all()
    assert (np.maximum(drawn - np.roll(drawn, 1, axis=1), 0).sum(axis=1) <= 11).all()


def test_draws_are_fixed_for_ever_and_the_same_compiled():
    """Checkpoints depend on both."""
    script = """
import sys, zlib, numpy as np
from daskboot import Bootstrap, jit
from daskboot.stats.resampling import Population
for _ in range(2):
    batches = [s.batch(Population(70_000, range(70_000)), 5, np.arange(3)) for s in (Bootstrap(), Bootstrap(99, False))]
    drawn = b"".join(a.tobytes() for b in batches for a in (b.counts, b.rows, b.seeds))
    print(zlib.crc32(drawn), "numba" in sys.modules)
    jit.kernel(lambda: 0)
"""
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert out.split() == ["2286699211", "False", "2286699211", "True"]


@pytest.mark.parametrize("size", [0, -1, 1.5, "half", True, float("nan")])
def test_a_senseless_size_is_refused(size):
    with pytest.raises(InputError, match="max_samples"):
        Bootstrap(size)
