import json
import os
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest

from tests.servers.gridengine import gridengine  # noqa: F401
from tests.servers.kube import kube, kube_server  # noqa: F401
from tests.servers.kubelet import kubelet  # noqa: F401
from tests.servers.processes import output
from tests.servers.s3 import s3, s3_server  # noqa: F401
from tests.servers.slurm import slurm, slurm_server  # noqa: F401
from tests.system.study import ANALYSES, Study


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    """Commands come from this Python's environment, and Dask's settings from the test alone."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DASK_CONFIG", str(tmp_path / "dask"))


@pytest.fixture(scope="session")
def on_laptop(tmp_path_factory):
    """Gives a command's answer without a cluster."""
    study = Study(tmp_path_factory.mktemp("laptop"), None)

    @cache
    def answer(command):
        arguments = [command, *study.arguments(), *ANALYSES.get(command, [])]
        return json.loads(output(sys.executable, "-m", "daskboot", *arguments, cwd=study.folder))

    return answer


@pytest.fixture
def laptop(on_laptop):
    return on_laptop("run")


@pytest.fixture
def study(tmp_path):
    with ExitStack() as stack:
        yield Study(tmp_path / "Ann's $HOME & work", stack)  # Scripts have to quote this.
