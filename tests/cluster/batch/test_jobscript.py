import json
import signal
import subprocess
import sys
from pathlib import Path

import dask
import pytest
import yaml

from daskboot.cluster.batch.jobscript import JobRequest
from daskboot.errors import InputError

ADDRESS = "tls://127.0.0.1:1"


def script(system, keys=Path("/keys"), **options):
    return JobRequest.of(system, **options).script("job0", ADDRESS, keys).job_script()


@pytest.mark.parametrize(
    ("system", "mark", "directives"),
    [
        ("slurm", "#SBATCH", ["-p long", "-A lab", "--cpus-per-task=4", "--mem=8G", "-t 01:30:00"]),
        ("pbs", "#PBS", ["-q long", "-A lab", "-l select=1:ncpus=4:mem=8192MB", "-l walltime=01:30:00"]),
        ("sge", "#$", ["-q long", "-P lab", "-pe smp 4", "-l mem_free=2048M", "-l h_rt=01:30:00"]),
        ("lsf", "#BSUB", ["-q long", '-P "lab"', "-n 4", "-M 8590", "-W 01:30"]),
    ],
)
def test_each_option_becomes_the_directive_of_its_system(system, mark, directives):
    with dask.config.set({"jobqueue.sge.job-extra-directives": ["-pe smp 4"], "jobqueue.lsf.lsf-units": "mb"}):
        text = script(system, cores=4, memory="8GiB", walltime="90m", queue="long", account="lab")
    assert {f"{mark} {each}" for each in directives} <= set(text.splitlines())
    assert "--nthreads 1 --memory-limit 2.00GiB --nworkers 4" in text
    assert "--lifetime 5100.0s --lifetime-stagger 75.0s" in text


@pytest.mark.parametrize("system", ["slurm", "pbs", "sge", "lsf"])
def test_a_shell_hands_the_worker_awkward_paths_unchanged(system, tmp_path, monkeypatch):
    folder = tmp_path / "a 'b' \"c\" $(touch d)\n#e"
    folder.mkdir()
    python = folder / "python"
    report = "print(json.dumps([os.getcwd(), os.environ['MALLOC_TRIM_THRESHOLD_'], sys.argv]))"
    python.write_text(f"#!{sys.executable}\nimport json, os, sys\n{report}")
    python.chmod(0o700)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "executable", str(python))
    done = subprocess.run(["bash"], input=script(system, folder), cwd=tmp_path, capture_output=True, text=True)
    cwd, threshold, arguments = json.loads(done.stdout)
    assert (cwd, threshold) == (str(folder), str(2**28))
    assert arguments[arguments.index("--tls-key") + 1] == f"{folder}/key.pem"
    assert arguments[arguments.index("--dashboard-address") + 1] == "127.0.0.1:0"


@pytest.mark.parametrize(
    ("system", "walltime", "seconds"),
    [
        ("slurm", "30", 1800),
        ("slurm", "30:10", 1810),
        ("slurm", "1-02", 93600),
        ("slurm", "1-00:01:01", 86461),
        ("pbs", "30", 30),
        ("sge", "48:00:00", 172800),
        ("lsf", "30", 1800),
        ("lsf", "2:30", 9000),
        ("lsf", "1.5h", 5400),
    ],
)
def test_a_time_means_what_it_means_to_the_batch_system(system, walltime, seconds):
    assert JobRequest.of(system, walltime=walltime).seconds == seconds


@pytest.mark.parametrize(
    ("option", "value"),
    [
        *[("queue", each) for each in ("a\ntouch b", "a\n", "a b", "--wrap=b", "")],
        *[("account", each) for each in ('a"b', "$(b)")],
        *[("walltime", each) for each in ("soon", "0", "-1h", "1:00:00\n", "1:2:3:4")],
        *[("memory", each) for each in ("lots", "4", "-1GB", "1e999GB")],
    ],
)
def test_a_value_that_a_directive_cannot_hold_is_refused(option, value):
    with pytest.raises(InputError, match=f"--{option}"):
        JobRequest.of("pbs", **{option: value})


def test_sge_is_not_given_more_processes_than_it_was_asked_for_cores():
    with pytest.raises(InputError, match="-pe smp 2"):
        JobRequest.of("sge", cores=2)
    with dask.config.set({"jobqueue.sge.job-extra-directives": ["-pe smp 2"]}), pytest.raises(InputError):
        JobRequest.of("sge", cores=3)


def test_the_sample_configuration_gives_defaults_that_options_override():
    sample = yaml.safe_load((Path(__file__).parents[3] / "deploy/slurm/jobqueue.yaml").read_text())
    settings = {f"jobqueue.slurm.{key}": value for key, value in sample["jobqueue"]["slurm"].items()}
    settings |= {"jobqueue.slurm.job-script-prologue": ["module load x"], "jobqueue.slurm.queue": "site"}
    with dask.config.set(settings):
        lines = script("slurm", cores=2).splitlines()
    expected = ["--cpus-per-task=2", "--mem=30G", "-t 02:00:00", "-p site"]
    assert {"module load x", *(f"#SBATCH {each}" for each in expected)} <= set(lines)


def test_the_tuning_yields_to_the_settings_of_the_user(monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL", "7s")
    assert "export DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL=7s" in script("slurm").splitlines()


def test_importing_dask_jobqueue_does_not_turn_ctrl_c_into_success():
    assert "dask_jobqueue" not in getattr(signal.getsignal(signal.SIGINT), "__module__", "")
