"""A real SLURM on loopback, with two nodes of two CPUs. It needs root."""

import os
import socket
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.servers.processes import free_ports, output, running, until

CONFIGURATION = """
ClusterName=tests
SlurmUser=root
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MailProg=/bin/true
KillWait=2
NodeName=a,b Port={ports[1]},{ports[2]} NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=open Nodes=ALL Default=YES
PartitionName=closed Nodes=ALL State=DOWN
"""


@dataclass(frozen=True)
class Slurm:
    environment: dict

    def __call__(self, *command, **how):
        return output(*command, env=os.environ | self.environment, **how)

    def jobs(self, states="PENDING,RUNNING"):
        return self("squeue", "--noheader", "--format=%A", f"--states={states}").split()

    def clear(self):
        self("scancel", "--user=root")
        until(lambda: not self.jobs("PENDING,RUNNING,COMPLETING"), "the jobs to end")


@pytest.fixture(scope="session")
def slurm_server(tmp_path_factory):
    host, logs = socket.gethostname(), tmp_path_factory.mktemp("slurm")
    assert socket.gethostbyname(host).startswith("127."), "SLURM listens at the host's name: make that loopback."
    with ExitStack() as stack:
        # munge insists that everyone can search the way to its socket, which pytest's folders forbid.
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="slurm-", dir="/tmp")))
        folder.chmod(0o755)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(64))
        settings = CONFIGURATION.format(host=host.partition(".")[0], ports=free_ports(3), folder=folder)
        (folder / "slurm.conf").write_text(settings)
        slurm = Slurm({"SLURM_CONF": str(folder / "slurm.conf")})

        def start(program, *arguments):
            command, env = [f"/usr/sbin/{program}", *arguments], os.environ | slurm.environment
            stack.enter_context(running(command, logs / f"{program}.log", env=env))

        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        start("munged", "--foreground", *(f"--{option}={folder}/munge.{end}" for option, end in files.items()))
        until((folder / "munge.socket").exists, "munge")
        start("slurmctld", "-D", "-c")
        for node in "ab":
            start("slurmd", "-D", "-N", node)
        until(lambda: _node_states(slurm) == ["idle", "idle"], f"the nodes (see {logs})")
        yield slurm


@pytest.fixture
def slurm(slurm_server, monkeypatch):
    """An empty queue, which SLURM's commands find through the environment."""
    for name, value in slurm_server.environment.items():
        monkeypatch.setenv(name, value)
    yield slurm_server
    slurm_server.clear()  # Jobs would outlive the servers.


def _node_states(slurm):
    command = ["sinfo", "--noheader", "--Node", "--partition=open", "--format=%T"]
    return subprocess.run(command, env=os.environ | slurm.environment, capture_output=True, text=True).stdout.split()
