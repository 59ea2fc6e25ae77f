"""The options that say where to run."""

import json
import os
import shlex
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from daskboot.cli import clusters
from daskboot.cli.main import run
from daskboot.cluster.monitor import WorkerSize
from daskboot.errors import InputError


def client_of(options):
    return clusters.client_of(run.make_context("run", shlex.split(f"d.csv -t y -m tree {options}")).params)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--scheduler tcp://a:1 --cores 2", "as it is"),
        ("--scheduler gone.json", "Cannot read an address from gone.json"),
        ("--queue long", r"--queue needs --cluster slurm\|pbs\|sge\|lsf"),
        ("--cluster slurm --image a", "--image needs --cluster kubernetes"),
        ("--memory plenty", "such as 4GB"),
        ("--cluster local --memory 16", "with its unit"),
        ("--cluster kubernetes", "needs --image"),
        ("--cluster kubernetes --image a", "Pods cannot reach d.csv"),
    ],
)
def test_options_that_cannot_work_are_refused_before_anything_starts(options, words):
    with pytest.raises(InputError, match=words):
        client_of(options)


@pytest.mark.parametrize(("kind", "extra"), [("lsf", "hpc"), ("kubernetes", "kubernetes")])
def test_a_missing_extra_gives_the_command_that_installs_it(kind, extra, monkeypatch):
    monkeypatch.setattr(clusters, "find_spec", lambda module: None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        client_of(f"--cluster {kind}")


def test_a_scheduler_file_stands_for_its_address(tmp_path):
    (tmp_path / "scheduler").write_text(json.dumps({"address": "tls://a:1"}))
    assert client_of(f"--scheduler {tmp_path}/scheduler") == client_of("--scheduler tls://a:1") == "tls://a:1"


@pytest.mark.system
def test_a_local_worker_splits_its_memory_among_a_process_for_each_core():
    with client_of("--workers 1 --cores 2 --memory 2GB").start() as monitor:
        monitor.client.wait_for_workers(2)
        assert monitor.await_workers(lambda: None) == WorkerSize(memory=10**9, threads=1)


def test_the_help_of_submit_loads_no_heavy_library():
    code = "import sys; from daskboot.cli.main import main; main(['submit', 'run', '-h'], standalone_mode=False)"
    done = subprocess.run([sys.executable, "-c", f"{code}; print(*sys.modules)"], capture_output=True, text=True)
    assert "--dry-run" in done.stdout
    assert not {"numpy", "dask", "kr8s"} & set(done.stdout.splitlines()[-1].split())


def submit_to(port, folder):
    config = {
        "clusters": [{"name": "a", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "users": [{"name": "a", "user": {"token": "a"}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "current-context": "a",
    }
    (folder / "config").write_text(json.dumps(config))
    call = "-m daskboot submit s3://b/d -t y -m tree --checkpoint s3://b/run --image a --name job"
    env = os.environ | {"KUBECONFIG": str(folder / "config")}
    done = subprocess.run([sys.executable, *call.split()], env=env, capture_output=True, text=True)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.system
def test_a_kubernetes_that_does_not_answer_is_named(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "Cannot reach Kubernetes" in submit_to(deaf.getsockname()[1], tmp_path)


@pytest.mark.system
def test_without_the_operator_its_installation_is_asked_for_and_nothing_is_left(tmp_path):
    calls = []

    class Plain(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            calls.append((self.command, self.path.rpartition("/")[2]))
            known = "dask.org" not in self.path
            self.send_response(200 if known else 404)
            self.end_headers()
            self.wfile.write((body or b'{"gitVersion": "v1.34.0"}') if known else b"404 page not found")

        do_GET = do_POST = do_DELETE = answer

    with HTTPServer(("127.0.0.1", 0), Plain) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        said = submit_to(server.server_port, tmp_path)
        server.shutdown()
    assert "Install the Dask operator" in said
    created = [("POST", kind) for kind in ("networkpolicies", "secrets", "daskjobs")]
    assert calls[-4:] == [*created, ("DELETE", "job")]  # the policy, which owns the Secret
