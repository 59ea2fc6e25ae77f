"""Keeping up the jobs, against commands that only keep a list. tests/system has a real SLURM."""

import os
from types import SimpleNamespace

import pytest

from daskboot.errors import ClusterError
from daskboot.launch.batch import cluster as hpc
from daskboot.launch.batch.jobscript import Request

# Each system's commands to submit, list and cancel, with its way to announce and to list job $n.
COMMANDS = {
    "slurm": ("sbatch", "squeue", "scancel", "Submitted batch job $n", "$n"),
    "pbs": ("qsub", "qstat", "qdel", "$n.server1", "$n.server1 ann workq dask-worker"),
    "sge": ("qsub", "qstat", "qdel", "Your job $n (dask-worker) has been submitted", "   $n 0.5 dask-worker"),
    "lsf": ("bsub", "bjobs", "bkill", "Job <$n> is submitted to queue <normal>.", "$n ann PEND normal"),
}


class Queue:
    def __init__(self, system, folder, clock):
        self.folder, self.clock, self.roll, self.told = folder, clock, hpc.Roll(), []
        self.submit, self.listing, cancel, announced, listed = COMMANDS[system]
        (folder / "queue").mkdir()
        accept = "grep -q -- --tls-key $1 && echo >>count && n=$(wc -l <count) && touch queue/$((n))"
        self.command(self.submit, f'{accept} && echo "{announced}"')
        self.command(self.listing, f'for n in $(ls queue); do echo "{listed}"; done')
        self.command(cancel, 'cd queue; rm "$@"')
        request = Request.of(system, workers=2)
        self.jobs = hpc.Jobs(request, "tls://127.0.0.1:1", folder, self.roll, self.told.append)

    def command(self, name, text):
        (self.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.folder / name).chmod(0o700)

    def numbers(self):
        return sorted(map(int, os.listdir(self.folder / "queue")))

    def after(self, seconds):
        self.clock.now += seconds
        assert self.jobs.keep_up()
        return self.numbers()

    def join(self, number):
        scheduler = SimpleNamespace(workers={number: SimpleNamespace(name=f"job{number - 1}-0")})
        self.roll.add_worker(scheduler, number)

    def end(self, number, log=None):
        self.roll.remove_worker(None, number)
        (self.folder / "queue" / str(number)).unlink()
        if log:
            (self.folder / f"dask-worker.e{number}").write_text(log)


@pytest.fixture(params=COMMANDS)
def queue(request, tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(hpc, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    queue = Queue(request.param, tmp_path, clock)
    assert queue.after(0) == [1, 2]
    return queue


def test_waiting_jobs_are_left_alone_explained_once_and_cancelled_at_the_end(queue):
    assert queue.after(3600) == queue.after(3600) == [1, 2]
    assert len(queue.told) == 1
    queue.jobs.close()
    assert queue.numbers() == []


def test_a_job_that_has_worked_is_replaced_however_often_that_takes(queue):
    for number in range(2, 8):
        queue.join(number)
        queue.after(1)
        queue.end(number)
        assert queue.after(31) == [1, number + 1]


def test_a_first_job_that_dies_ends_the_run_with_its_own_log(queue):
    (queue.folder / "dask-worker.e21").write_text("another job's")
    queue.end(2, "No module named distributed\n")
    with pytest.raises(ClusterError, match=r"Job 2 .*: No module named distributed$"):
        queue.after(3)


def test_a_job_that_is_not_listed_yet_gets_time(queue):
    queue.end(2)
    assert queue.after(3) == [1]
    with pytest.raises(ClusterError, match="left no log"):
        queue.after(60)


def test_refusals_do_not_end_a_run_that_has_workers(queue):
    queue.join(1), queue.join(2), queue.after(1), queue.end(2)
    queue.command(queue.submit, "echo over the limit >&2; exit 1")
    with pytest.warns(UserWarning, match="over the limit"):
        assert [queue.after(31) for _ in range(5)] == [[1]] * 5
    queue.end(1)
    assert queue.after(31) == queue.after(31) == []
    with pytest.raises(ClusterError, match="over the limit"):
        queue.after(31)


def test_a_queue_that_cannot_be_listed_is_not_taken_for_an_empty_one(queue):
    queue.command(queue.listing, "echo server busy >&2; exit 1")
    with pytest.warns(UserWarning, match="server busy"):
        assert queue.after(3600) == [1, 2]
