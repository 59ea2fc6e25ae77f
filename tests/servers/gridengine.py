"""Debian's Grid Engine, with one node of four slots and 3 GiB. It needs root.

Its daemons listen on every interface, so they and their clients run in a network namespace that has only loopback.
"""

import os
import re
import socket
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.servers.processes import inside, network_namespace, output, running, until

PROGRAMS = Path("/usr/lib/gridengine")
SHARE = Path("/usr/share/gridengine")
PARALLEL_ENVIRONMENT = {
    "pe_name": "smp",
    "slots": 4,
    "allocation_rule": "$pe_slots",
    **dict.fromkeys(["user_lists", "xuser_lists", "start_proc_args", "stop_proc_args", "qsort_args"], "NONE"),
    **dict.fromkeys(["control_slaves", "job_is_first_task", "accounting_summary"], "FALSE"),
    "urgency_slots": "min",
}


@dataclass(frozen=True)
class GridEngine:
    environment: dict

    def command(self, *arguments):
        variables = [f"{name}={value}" for name, value in self.environment.items()]
        return [*inside("gridengine"), "env", *variables, *arguments]

    def __call__(self, *arguments):
        return output(*self.command(*arguments))

    def says(self, *arguments):
        """What a command prints, whether or not it succeeds."""
        return subprocess.run(self.command(*arguments), capture_output=True, text=True).stdout

    def jobs(self, states="a"):
        return re.findall(r"^\s*(\d+)", self("qstat", "-s", states), re.MULTILINE)


@pytest.fixture(scope="module")
def gridengine(tmp_path_factory):
    root = tmp_path_factory.mktemp("gridengine")
    host = socket.gethostname()
    ports = {"SGE_QMASTER_PORT": 6444, "SGE_EXECD_PORT": 6445}
    grid = GridEngine({"SGE_ROOT": root, "SGE_CELL": "default", "LD_LIBRARY_PATH": PROGRAMS, **ports})
    with ExitStack() as stack:
        stack.enter_context(network_namespace("gridengine"))
        _install(grid, root, host)

        def start(daemon):
            in_the_foreground = os.environ | {"SGE_ND": "1"}
            stack.enter_context(running(grid.command(PROGRAMS / daemon), root / f"{daemon}.log", env=in_the_foreground))

        start("sge_qmaster")
        until(lambda: host in grid.says("qconf", "-sh"), f"the master (see {root})")
        grid("qconf", "-as", host)
        start("sge_execd")
        until(lambda: host in grid.says("qconf", "-sel"), f"the node (see {root})")
        _configure(grid, root, host)
        yield grid
        grid.says("qdel", "-u", "root")  # Jobs would outlive the daemons.
        until(lambda: not grid.jobs(), "the jobs to end")


def _install(grid, root, host):
    """What Debian's init_cluster does, but with all files under `root`."""
    common = root / "default/common"
    for folder in (common, root / "qmaster/job_scripts", root / "execd"):
        folder.mkdir(parents=True)
    for shared in ("bin", "lib", "util", "utilbin"):
        (root / shared).symlink_to(f"/var/lib/gridengine/{shared}")
    (common / "act_qmaster").write_text(f"{host}\n")
    (common / "host_aliases").write_text(f"{host} localhost\n")
    spool = f"{common};{root}/qmaster"
    bootstrap = {"admin_user": "none", "spooling_method": "classic", "spooling_lib": "libspoolc"}
    bootstrap |= {"spooling_params": spool, "qmaster_spool_dir": root / "qmaster"}
    _write(common / "bootstrap", _read((SHARE / "default-bootstrap").read_text()) | bootstrap)
    settings = {"execd_spool_dir": root / "execd", "min_uid": 0, "min_gid": 0, "load_report_time": "00:00:02"}
    _write(root / "settings", _read((SHARE / "default-configuration").read_text()) | settings | {"mailer": "/bin/true"})
    grid(PROGRAMS / "spoolinit", "classic", "libspoolc", spool, "init")
    for kind, source in {
        "configuration": root / "settings",
        "complexes": SHARE / "util/resources/centry",
        "usersets": SHARE / "util/resources/usersets",
        "managers": "root",
    }.items():
        grid(PROGRAMS / "spooldefaults", kind, source)


def _configure(grid, root, host):
    """As at many sites, `mem_free` is a consumable: the node has a stock of it, which running jobs use up."""
    file = root / "settings"
    file.write_text(re.sub(r"(?m)^(mem_free\s.*YES\s+)NO", r"\1YES", grid("qconf", "-sc")))
    grid("qconf", "-Mc", file)
    grid("qconf", "-mattr", "exechost", "complex_values", "mem_free=3G", host)
    _write(file, _read(grid("qconf", "-ssconf")) | {"schedule_interval": "0:0:1"})
    grid("qconf", "-Msconf", file)
    _write(file, PARALLEL_ENVIRONMENT)
    grid("qconf", "-Ap", file)
    queue = {"qname": "open", "hostlist": host, "slots": 4, "pe_list": "smp", "load_thresholds": "NONE"}
    _write(file, _read(grid("qconf", "-sq")) | queue)
    grid("qconf", "-Aq", file)


def _read(text):
    return dict(line.split(maxsplit=1) for line in text.splitlines() if line.strip() and not line.startswith("#"))


def _write(file, settings):
    file.write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
