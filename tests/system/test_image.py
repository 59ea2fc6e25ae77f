"""The Dockerfile's steps, without a builder: its files go to an empty folder, its pip to a new environment."""

import json
import os
import shutil
import sys

import pytest

from tests.servers.kube import DEPLOY
from tests.servers.processes import output
from tests.system.study import assert_same

pytestmark = pytest.mark.system


def test_the_steps_of_the_dockerfile_install_all_that_pods_run(tmp_path, study, laptop):
    lines = (DEPLOY / "Dockerfile").read_text().splitlines()
    steps = [line.split(maxsplit=1) for line in lines if line and not line.startswith("#")]
    admitted = [line[1:] for line in (DEPLOY.parent / ".dockerignore").read_text().split() if line[0] == "!"]
    source, programs = tmp_path / "src", tmp_path / "venv/bin"
    source.mkdir()
    output(sys.executable, "-m", "venv", programs.parent)
    env = os.environ | {"PATH": f"{programs}:/usr/bin:/bin", "PYTHONPATH": "", "PACKAGES": ""}
    for verb, rest in steps:
        if verb == "COPY":
            *names, target = rest.split()
            assert set(names) <= set(admitted)
            for path in (DEPLOY.parent / name for name in names):
                if path.is_dir():
                    shutil.copytree(path, source / target, ignore=shutil.ignore_patterns("__pycache__"))
                else:
                    shutil.copy(path, source / target)
        elif verb == "RUN" and "precompile" in rest:  # One part stands for all.
            output("sh", "-c", f"{rest} value", cwd=source, env=env)
            assert list(programs.parent.glob("lib/*/site-packages/daskboot/stats/__pycache__/*.nbc"))
        elif verb == "RUN" and not rest.startswith("apt-get"):  # That one would change this machine.
            output("sh", "-c", f"{rest} --no-compile", cwd=source, env=env)
    shutil.rmtree(source)

    assert dict(steps)["USER"] == "10001:10001"
    for command in (
        "dask scheduler --help",
        "dask worker --help",
        "python -c __import__('daskboot.cluster.kubernetes.idle_shutdown')",
    ):
        program, *arguments = command.split()
        output(programs / program, *arguments, cwd=tmp_path, env=env)
    answer = output(programs / "daskboot", "run", *study.arguments(), cwd=study.folder, env=env)
    assert_same(json.loads(answer), laptop)
