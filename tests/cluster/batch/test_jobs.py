"""Keeping up the jobs, against commands that only keep a list. tests/system has a real SLURM and Grid Engine."""

import os
import signal
import warnings
from types import SimpleNamespace

import dask
import pytest

from daskboot.cluster.batch import jobs
from daskboot.cluster.batch.jobscript import JobRequest
from daskboot.errors import ClusterError

# Each system's commands to submit, list and cancel, with its way to announce and to list job $n.
COMMANDS = {
    "slurm": ("sbatch", "squeue", "scancel", "Submitted batch job $n", "$n"),
    "pbs": ("qsub", "qstat", "qdel", "$n.server1", "$n.server1 ann workq dask-worker"),
    "sge": ("qsub", "qstat", "qdel", "Your job $n (dask-worker) has been submitted", "   $n 0.5 dask-worker"),
    "lsf": ("bsub", "bjobs", "bkill", "Job <$n> is submitted to queue <normal>.", "$n ann PEND normal"),
}
# A job is a file in queue/, which has its number for a name and its name for content.
ACCEPT = "name=$(grep -o -m1 'dask-worker-[a-z]*' $1) && echo >>count && n=$(($(wc -l <count))) && echo $name >queue/$n"
CANCEL = 'for word; do rm -f queue/"$word" $(grep -lxs -e "$word" queue/*); done'
BANNER = "echo 'Project 77 has used 1200 of 5000 hours'; echo 2027.01.31; echo 99"


class Site:
    def __init__(self, system, folder, clock):
        self.folder, self.clock, self.tracker, self.told = folder, clock, jobs.WorkerTracker(), []
        self.submit, self.listing, self.cancel, self.announced, listed = COMMANDS[system]
        (folder / "queue").mkdir()
        self.command(self.submit, f'{BANNER}; {ACCEPT} && echo "{self.announced}"; echo Maintenance in 3 days')
        self.command(self.listing, f'for n in $(ls queue); do echo "{listed}"; done')
        self.command(self.cancel, CANCEL)
        self.command("qselect", 'cd queue; grep -lxs -e "$4" *')
        self.command("sleep", "")
        request = JobRequest.of(system, workers=2)
        self.jobs = jobs.Jobs(request, "tls://127.0.0.1:1", folder, self.tracker, self.told.append)

    def command(self, name, text):
        (self.folder / name).write_text(f"#!/bin/sh\ncd {self.folder}\n{text}\n")
        (self.folder / name).chmod(0o700)

    def numbers(self):
        return sorted(map(int, os.listdir(self.folder / "queue")))

    def after(self, seconds):
        self.clock.now += seconds
        assert self.jobs.maintain()
        return self.numbers()

    def join(self, number):
        scheduler = SimpleNamespace(workers={number: SimpleNamespace(name=f"job{number - 1}-0")})
        self.tracker.add_worker(scheduler, number)

    def end(self, number, log=None):
        self.tracker.remove_worker(None, number)
        (self.folder / "queue" / str(number)).unlink()
        if log:
            (self.folder / f"dask-worker.e{number}").write_text(log)


@pytest.fixture
def site(request, tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(jobs, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    site = Site(getattr(request, "param", "slurm"), tmp_path, clock)
    yield site
    with warnings.catch_warnings(action="ignore"):
        site.jobs.close()


@pytest.fixture
def queue(site):
    assert site.after(0) == [1, 2]
    return site


on_each_system = pytest.mark.parametrize("site", COMMANDS, indirect=True)


@on_each_system
def test_waiting_jobs_are_left_alone_explained_once_and_cancelled_at_the_end(queue):
    assert queue.after(3600) == queue.after(3600) == [1, 2]
    assert len(queue.told) == 1
    queue.jobs.close()
    assert queue.numbers() == []


@on_each_system
def test_a_job_that_has_worked_is_replaced_however_often_that_takes(queue):
    for number in range(2, 6):
        queue.join(number)
        queue.after(1)
        queue.end(number)
        assert queue.after(31) == [1, number + 1]


def test_a_first_job_that_dies_ends_the_run_with_its_own_log(queue):
    (queue.folder / "dask-worker.e21").write_text("another job's")
    queue.end(2, "No module named distributed\n")
    with pytest.raises(ClusterError, match=r"Job 2 .*: No module named distributed$"):
        queue.after(3)


@pytest.mark.parametrize("site", ["lsf"], indirect=True)
@pytest.mark.parametrize(("errors", "output"), [("job1-2.err", "job1-2.out"), ("2.server.ER", "2.server.OU")])
def test_the_cause_is_shown_and_not_the_summary_that_follows_a_jobs_output(queue, errors, output):
    queue.end(2)
    for name, text in sorted({errors: "No module named distributed\n", output: "CPU time : 0.1 sec.\n" * 9}.items()):
        (queue.folder / name).write_text(text)
    with pytest.raises(ClusterError, match=r"No module named distributed$"):
        queue.after(3)


@pytest.mark.parametrize("site", ["pbs"], indirect=True)
def test_a_job_that_torque_lists_as_completed_is_replaced(queue):
    line = "$n.server1  ann  C  dask-worker  4321  1  1  2gb  01:00:00 $([ -e queue/$n ] && echo R || echo C)  00:00:09"
    queue.command("qstat", f'for n in $(seq $(wc -l <count)); do echo "{line}"; done')
    queue.join(2), queue.after(1), queue.end(2)
    assert queue.after(31) == queue.after(3600) == [1, 3]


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


@on_each_system
@pytest.mark.parametrize("answer", ["echo Thank you", "echo Socket timed out >&2; exit 1"])
def test_a_job_whose_number_was_never_told_is_cancelled_and_no_other(site, answer):
    (site.folder / "queue/50").write_text("dask-worker\n")
    site.command(site.submit, f"{ACCEPT}; {answer}")
    with pytest.raises(ClusterError, match=r"Thank you|timed out"):
        site.after(0)
    assert site.numbers() == [1, 50]
    site.jobs.close()
    assert site.numbers() == [50]


@pytest.mark.parametrize("answer", ["Submitted batch job $n on cluster c2", "$n;c2"])
def test_jobs_on_another_cluster_are_listed_and_cancelled_there(site, answer):
    only_there = 'case "$*" in *"-M c2"*) ;; *) exit 0;; esac'
    site.command("sbatch", f'{ACCEPT} && echo "{answer}"')
    site.command("squeue", f"{only_there}; echo CLUSTER: c2; ls queue")
    site.command("scancel", f"{only_there}; {CANCEL}")
    assert site.after(0) == site.after(3600) == [1, 2]
    site.jobs.close()
    assert site.numbers() == []


def test_a_submission_to_another_cluster_that_times_out_is_cancelled_there(site):
    site.command("sbatch", f"{ACCEPT}; exit 1")
    site.command("scancel", f'case "$*" in *"-M c2"*) {CANCEL};; esac')
    directives = {"jobqueue.slurm.job-extra-directives": ["--clusters=c1,c2"]}
    with dask.config.set(directives), pytest.raises(ClusterError):
        site.after(0)
    site.jobs.close()
    assert site.numbers() == []


def test_a_renamed_job_whose_submission_is_interrupted_is_cancelled(site):
    interrupt = f"kill -{signal.SIGINT.value} {os.getpid()}; /bin/sleep 0.3"
    site.command("sbatch", f"{interrupt}; echo renamed >queue/1; echo Submitted batch job 1")
    with pytest.raises(KeyboardInterrupt):
        site.after(0)
    site.jobs.close()
    assert site.numbers() == []


def test_a_busy_controller_is_asked_again_to_cancel(queue):
    queue.command("scancel", f"[ -e asked ] || {{ touch asked; exit 1; }}; {CANCEL}")
    queue.jobs.close()
    assert queue.numbers() == []


def test_jobs_that_cannot_be_cancelled_leave_the_command_that_does_it(queue):
    queue.command("scancel", "exit 1")
    with pytest.warns(UserWarning, match=r"run: scancel --user \S+ --name dask-worker-"):
        queue.jobs.close()
