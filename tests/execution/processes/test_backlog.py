import heapq

import pytest

from daskboot.execution.processes.backlog import Backlog
from daskboot.execution.sizing import Stretch
from daskboot.stats.losses import loss_named
from daskboot.stats.tally import Tally


@pytest.mark.parametrize("replicates", [range(3), range(7, 207), range(1000)])
@pytest.mark.parametrize("n_cores", [1, 2, 7, 64])
def test_pieces_cover_a_stretch_and_let_all_cores_finish_together(replicates, n_cores):
    backlog = Backlog(n_cores)
    futures = [backlog.add((), share) for branch in Stretch(replicates, 50, 10).shares() for share in branch]
    taken, ends = [], [0] * n_cores
    while piece := backlog.take(block=False):
        taken += piece.replicates
        heapq.heapreplace(ends, ends[0] + len(piece.replicates))
        backlog.deliver(piece, Tally(loss_named("squared_error")), seconds=0.01 * len(piece.replicates))
    assert sorted(taken) == list(replicates)
    assert all(future.done() for future in futures)
    assert max(ends) - min(ends) <= 1
