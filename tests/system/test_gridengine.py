import signal

import pytest

from tests.servers.processes import until
from tests.system.study import assert_same

pytestmark = pytest.mark.system


@pytest.fixture
def on_gridengine(gridengine, study, monkeypatch, tmp_path):
    monkeypatch.setenv("DASK_JOBQUEUE__SGE__SHARED_TEMP_DIRECTORY", str(tmp_path))
    monkeypatch.setenv("DASK_JOBQUEUE__SGE__INTERFACE", "lo")
    monkeypatch.setenv("DASK_JOBQUEUE__SGE__JOB_EXTRA_DIRECTIVES", "['-pe smp 2']")
    command = gridengine.command("daskboot", "run", *study.arguments(), "--cluster", "sge", "--cores", "2")
    return lambda *more: study.start(*command, *more)


def test_a_job_of_two_slots_takes_its_memory_once_and_is_replaced(study, gridengine, on_gridengine, laptop):
    study.brake_half_way()
    run = on_gridengine("--workers", "1", "--memory", "2GiB")  # Counted for each slot, it would not fit the node.
    (first,) = run.until(lambda: gridengine.jobs("r"), "a job to start")
    assert "hc:mem_free=1.000G" in gridengine("qhost", "-F", "mem_free")
    study.await_half_way(run, 1)
    gridengine("qdel", first)
    study.release()
    assert_same(run.answer(), laptop)
    assert set(study.fitters()) > {first}
    until(lambda: not gridengine.jobs(), "the jobs to be deleted")


def test_a_signal_takes_waiting_jobs_out_of_the_queue(gridengine, on_gridengine):
    run = on_gridengine("--workers", "2", "--memory", "100GB")
    run.until(lambda: len(gridengine.jobs("p")) == 2, "two queued jobs")
    run.process.send_signal(signal.SIGTERM)
    assert run.ending()[0] == 128 + signal.SIGTERM
    assert gridengine.jobs() == []


def test_a_job_in_the_error_state_ends_the_run_with_its_reason(gridengine, on_gridengine, monkeypatch):
    # Grid Engine takes the $HOME in the name of the study's folder for a variable, and so cannot enter it.
    monkeypatch.delenv("DASK_JOBQUEUE__SGE__SHARED_TEMP_DIRECTORY")
    status, said = on_gridengine("--workers", "1", "--memory", "1GB").ending()
    assert status == 1
    assert "can't chdir" in said
    assert gridengine.jobs() == []
