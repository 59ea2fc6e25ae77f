import json
import os
import re
import shutil
import signal
import socket

import httpx
import psutil
import pytest
from distributed import Client, Security

from tests.servers.kube import DEPLOY
from tests.servers.processes import until
from tests.system.study import ANALYSES, assert_all_same, assert_same, assert_turns_strangers_away

# SLURM is set up first, so that a run is killed before the queue is cleared, and cannot refill it.
pytestmark = [pytest.mark.system, pytest.mark.usefixtures("slurm")]


@pytest.fixture
def on_slurm(study, slurm, monkeypatch):
    monkeypatch.setenv("DASK_JOBQUEUE__SLURM__INTERFACE", "lo")
    return lambda *more, command="run": study.start(
        "daskboot", command, *study.arguments(), "--cluster", "slurm", *more
    )


def assert_nothing_left(study, slurm):
    assert slurm.jobs() == []
    assert list(study.folder.glob(".daskboot-*")) == []


def assert_admits_only_its_own(address, folder):
    cert, key = str(folder / "certificate.pem"), str(folder / "key.pem")
    assert_turns_strangers_away(address, cert)
    own = Security(tls_ca_file=cert, tls_client_cert=cert, tls_client_key=key)
    with Client(address, security=own, set_as_default=False) as client:
        assert all(worker.startswith("tls://") for worker in client.nthreads())
        return len(client.nthreads())


def test_a_job_cancelled_half_way_is_replaced_and_strangers_are_turned_away(study, slurm, on_slurm, laptop):
    study.brake_half_way()
    run = on_slurm("--workers", "2", "--memory", "1GB", "--queue", "open", "--account", "lab")
    study.await_half_way(run, 2)
    first = slurm.jobs()
    (private,) = study.folder.glob(".daskboot-*")
    assert private.stat().st_mode & 0o077 == 0
    address = re.search(r"tls://\S+", slurm("scontrol", "write", "batch_script", first[0], "-"))[0]
    assert assert_admits_only_its_own(address, private) == 2

    slurm("scancel", first[0])
    run.until(lambda: set(study.fitters()) - set(first), "a new job's first fit")
    assert len(slurm.jobs()) == 2
    study.release()
    assert_same(run.answer(), laptop)
    assert all(line.startswith("Jobs: ") for line in run.err.read_text().splitlines())
    assert_nothing_left(study, slurm)


@pytest.mark.parametrize("command", ANALYSES)
def test_each_analysis_gives_the_answer_of_the_laptop_despite_a_kill(study, slurm, on_slurm, on_laptop, command):
    expected = on_laptop(command)
    study.brake_half_way(n_fits=60)
    run = on_slurm(*ANALYSES[command], "--workers", "2", "--memory", "2GB", command=command)
    study.await_half_way(run, 2)
    slurm("scancel", "--full", "--signal=KILL", study.fitters()[-1])
    study.release()
    assert_all_same(run.answer(), expected)
    assert_nothing_left(study, slurm)


def test_a_job_of_several_cores_retires_before_its_walltime_and_is_replaced(study, slurm, on_slurm, laptop):
    study.brake_half_way()
    # Its processes retire after 36 s or so: long after their start on a busy machine, and before the slow fits end.
    run = on_slurm("--workers", "1", "--cores", "2", "--walltime", "45s")
    (first,) = run.until(slurm.jobs, "a job")
    run.until(lambda: first in slurm.jobs("COMPLETED"), "the job to end by itself")
    study.release()
    assert_same(run.answer(), laptop)
    assert set(study.fitters()) > {first}


def test_dashboards_stay_on_loopback_when_the_scheduler_does_not(study, slurm, on_slurm, monkeypatch):
    # 127.0.0.2 plays the part of the cluster's network.
    monkeypatch.setenv("DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS__HOST", "127.0.0.2")
    run = on_slurm("--workers", "3", "--queue", "closed")
    run.until(lambda: len(slurm.jobs("PENDING")) == 3, "three queued jobs")
    sockets = psutil.Process(run.process.pid).net_connections()
    assert sorted(each.laddr.ip for each in sockets if each.status == "LISTEN") == ["127.0.0.1", "127.0.0.2"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_takes_waiting_jobs_out_of_the_queue(study, slurm, on_slurm, number):
    run = on_slurm("--workers", "3", "--queue", "closed")
    run.until(lambda: len(slurm.jobs("PENDING")) == 3, "three queued jobs")
    run.process.send_signal(number)
    assert run.ending()[0] == 128 + number
    assert_nothing_left(study, slurm)


def test_jobs_behind_a_banner_are_cancelled_even_when_the_run_is_killed(slurm, on_slurm, tmp_path, monkeypatch):
    wrapper = tmp_path / "sbatch"
    wrapper.write_text(f'#!/bin/sh\necho "Project 77 has 1200 hours left"\nexec {shutil.which("sbatch")} "$@"\n')
    wrapper.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    run = on_slurm("--workers", "3", "--queue", "closed")
    run.until(lambda: len(slurm.jobs("PENDING")) == 3, "three queued jobs")
    os.killpg(run.process.pid, signal.SIGKILL)
    until(lambda: not slurm.jobs(), "the jobs to be cancelled")


def test_a_refused_job_shows_the_words_of_slurm(study, slurm, on_slurm):
    status, said = on_slurm("--queue", "nowhere").ending()
    assert status == 1
    assert "invalid partition specified: nowhere" in said
    assert len(said.splitlines()) == 1
    assert_nothing_left(study, slurm)


def test_a_job_that_finds_no_scheduler_names_the_setting_for_the_network(on_slurm, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tls://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS__CONTACT_ADDRESS", address)
        monkeypatch.setenv("DASK_JOBQUEUE__SLURM__DEATH_TIMEOUT", "1")
        status, said = on_slurm("--workers", "1").ending()
    assert status == 1
    assert f"cannot reach {address}" in said
    assert "jobqueue.slurm.interface" in said


def test_a_job_that_dies_at_its_start_shows_its_log(study, slurm, on_slurm, monkeypatch):
    monkeypatch.setenv("DASK_JOBQUEUE__SLURM__PYTHON", "/no/such/python")
    status, said = on_slurm().ending()
    assert status == 1
    assert "/no/such/python: No such file or directory" in said
    assert_nothing_left(study, slurm)


def test_the_batch_script_runs_within_one_allocation_and_resumes_after_its_warning(study, slurm, laptop, monkeypatch):
    monkeypatch.setenv("INTERFACE", "lo")
    script = [DEPLOY / "slurm/allocation.sbatch", "run", *study.arguments(), "--checkpoint", "saved"]
    log = study.folder / "log"

    def submit():
        options = ["--parsable", "--ntasks=2", "--output=answer", "--error=log"]
        return slurm("sbatch", *options, *script, cwd=study.folder).strip()

    def exit_status(job):
        until(lambda: job not in slurm.jobs("PENDING,RUNNING,COMPLETING"), "the job to end")
        return int(re.search(r" ExitCode=(\d+)", slurm("scontrol", "show", "job", job))[1])

    study.brake_half_way()
    job = submit()
    until(lambda: len(study.fitters()) > 160 or not slurm.jobs(), "half of the fits")
    web_port = json.loads(next(study.folder.glob(".daskboot-*/scheduler.json")).read_text())["services"]["dashboard"]
    for page in ("info/main/logs.html", "json/identity.json"):
        assert httpx.get(f"http://127.0.0.1:{web_port}/{page}", trust_env=False).status_code == 404
    slurm("scancel", "--batch", "--signal=USR1", job)  # as SLURM does ahead of the time limit
    assert exit_status(job) == 128 + signal.SIGTERM, log.read_text()
    before = len(study.fitters())
    study.release()

    assert exit_status(submit()) == 0, log.read_text()
    assert_same(json.loads((study.folder / "answer").read_text()), laptop)
    assert len(study.fitters()) - before < laptop["n_resamples"]
    assert re.search("Registered to: +tls://", (study.folder / f"daskboot-{job}-cluster.log").read_text())
    assert_nothing_left(study, slurm)
