import heapq

import pytest

from daskboot.execution.stretch import Stretch


@pytest.mark.parametrize("replicates", [range(3), range(7, 207), range(1000)])
@pytest.mark.parametrize("n_cores", [1, 2, 7, 64])
def test_shrinking_shares_cover_a_stretch_and_let_all_cores_finish_together(replicates, n_cores):
    shares = Stretch(replicates, share_size=50).shrinking_shares(n_cores)
    assert sorted(b for share in shares for b in share) == list(replicates)
    assert all(len({b % 10 for b in share}) == 1 for share in shares)
    ends = [0] * n_cores
    for share in shares:
        heapq.heapreplace(ends, ends[0] + len(share))
    assert max(ends) - min(ends) <= 1
