from types import SimpleNamespace

import pytest

from daskboot.execution import sizing


def stretches(monkeypatch, n_threads, fit_seconds, n_resamples):
    """Those of a run on a cluster that does nothing but fit."""
    pool = SimpleNamespace(remote=True, width=n_threads, n_done=0)
    monkeypatch.setattr(sizing, "time", SimpleNamespace(monotonic=lambda: pool.n_done * fit_seconds / n_threads))
    monkeypatch.setattr(sizing.memory, "tally_bytes", lambda job: 0)
    job = SimpleNamespace(split=None, branched_shares=[1])
    sizer = sizing.TaskSizer(pool, job, fixed_size=None, checkpointed=False)
    found = []
    while pool.n_done < n_resamples:
        found.append(sizer.next_stretch(range(pool.n_done, n_resamples)))
        pool.n_done += len(found[-1].replicates)
        sizer.measure(found[-1])
    return found


@pytest.mark.parametrize("n_threads", [1, 3, 8, 30, 100, 500])
@pytest.mark.parametrize("fit_seconds", [0.01, 0.3, 20])
def test_a_long_run_queues_enough_for_an_adaptive_cluster_to_grow(monkeypatch, n_threads, fit_seconds):
    ten_minutes = int(600 * n_threads / fit_seconds)
    _, second, third, *_ = stretches(monkeypatch, n_threads, fit_seconds, ten_minutes)
    queued_seconds = (len(second.replicates) + len(third.replicates)) * fit_seconds
    assert queued_seconds > 5 * n_threads  # Dask's distributed.adaptive.target-duration


def test_tasks_shrink_towards_the_end_so_that_workers_finish_together(monkeypatch):
    sizes = [each.share_size for each in stretches(monkeypatch, 4, 0.01, 10_000)]
    assert sizes[-1] * 4 <= max(sizes)
