"""What is asked of a batch system: the script of a worker's job, as dask-jobqueue writes it."""

import getpass
import os
import re
import shlex
import signal
import sys
from dataclasses import dataclass
from math import ceil
from typing import Any, Self

import dask

from daskboot.errors import InputError
from daskboot.launch.size import Size, exports

# Importing dask-jobqueue makes Ctrl-C end the process with status 0, as if the run had succeeded.
_on_interrupt = signal.getsignal(signal.SIGINT)
from dask_jobqueue import LSFCluster, PBSCluster, SGECluster, SLURMCluster  # noqa: E402

signal.signal(signal.SIGINT, _on_interrupt)

MINUTE, HOUR, DAY = 60, 3600, 86400
_UNITS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY}
_NAME = re.compile(r"[\w@][\w@.,:+/=-]*", re.ASCII)  # Directives have no quoting that all systems share.


@dataclass(frozen=True)
class System:
    job: Any  # dask-jobqueue's class
    account: str  # its keyword for the account
    listing: str  # a command that lists a user's unfinished jobs, each on a line that starts with its number
    clock: tuple[tuple[int, ...], ...]  # the seconds that each field stands for, in a time of 1, 2 or 3 fields


_SECONDS_LAST = ((1,), (MINUTE, 1), (HOUR, MINUTE, 1))
SYSTEMS = {
    "slurm": System(SLURMCluster.job_cls, "account", "squeue --all -h -o %A -u", ((MINUTE,), *_SECONDS_LAST[1:])),
    "pbs": System(PBSCluster.job_cls, "account", "qstat -u", _SECONDS_LAST),
    "sge": System(SGECluster.job_cls, "project", "qstat -u", _SECONDS_LAST),
    "lsf": System(LSFCluster.job_cls, "project", "bjobs -u", ((MINUTE,), (HOUR, MINUTE), _SECONDS_LAST[2])),
}


@dataclass(frozen=True)
class Request:
    """The options, checked, and completed from the `jobqueue` section of Dask's configuration."""

    system: str
    size: Size
    seconds: int | None
    queue: str | None
    account: str | None

    @classmethod
    def of(
        cls,
        system: str,
        workers: int | None = None,
        cores: int | None = None,
        memory: str | None = None,
        walltime: str | None = None,
        queue: str | None = None,
        account: str | None = None,
    ) -> Self:
        site = dask.config.get(f"jobqueue.{system}")
        size = Size.of(workers, cores or site["cores"], memory or site["memory"])
        for option, name in {"queue": queue, "account": account}.items():
            if name is not None and not _NAME.fullmatch(name):
                raise InputError(f"--{option} must be a name of letters, digits and @.,:+/=_-, not {name!r}.")
        walltime = walltime or site["walltime"]
        request = cls(system, size, _seconds(str(walltime), system) if walltime else None, queue, account)
        if system == "sge" and size.cores > 1 and "-pe " not in str(request.setting("job-extra-directives")):
            raise InputError(
                "SGE gives a job several cores only in one of the site's parallel environments. Add one, "
                f"such as '-pe smp {size.cores}', to Dask's jobqueue.sge.job-extra-directives."
            )
        return request

    def setting(self, key: str) -> Any:
        return dask.config.get(f"jobqueue.{self.system}.{key}", None)

    @property
    def listing(self) -> list[str]:
        return [*SYSTEMS[self.system].listing.split(), getpass.getuser()]

    @property
    def log_folder(self) -> str:
        """By default the folder that the job is submitted from."""
        chosen = self.setting("log-directory")
        return os.path.abspath(os.path.expanduser(os.path.expandvars(chosen))) if chosen else "."

    def job(self, name: str, scheduler: str, certificate: str, key: str) -> Any:
        """The job of one worker, whose processes are called `name`, or `name-0`, `name-1` and so on."""
        system = SYSTEMS[self.system]
        tls = ["--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key]
        arguments = [*tls, "--no-dashboard", "--dashboard-address", "127.0.0.1:0", *self._lifetime()]
        own = {system.account: self.account}
        if self.system == "sge":  # dask-jobqueue asks it for no memory.
            own["resource_spec"] = self.setting("resource-spec") or f"mem_free={ceil(self.size.memory / 2**20)}M"
        return system.job(
            scheduler,
            name=name,
            cores=self.size.cores,
            processes=self.size.cores,
            memory=self.size.memory,
            walltime=self._walltime(),
            queue=self.queue,
            protocol="tls",
            python=self.setting("python") or shlex.quote(sys.executable),
            log_directory=self.log_folder,
            job_script_prologue=[f"cd {shlex.quote(os.getcwd())}", *exports(), *self.setting("job-script-prologue")],
            worker_extra_args=[*map(shlex.quote, arguments), *self.setting("worker-extra-args")],
            **own,
        )

    def _walltime(self) -> str | None:
        if self.seconds is None:
            return None
        if self.system == "lsf":
            return "{:02}:{:02}".format(*divmod(ceil(self.seconds / MINUTE), 60))
        return f"{self.seconds // HOUR:02}:{self.seconds // MINUTE % 60:02}:{self.seconds % 60:02}"

    def _lifetime(self) -> list[str]:
        """Have processes retire ahead of the walltime, and not all at once, so that they hand on tallies.

        Were they killed, Dask would blame their tasks, and give up on one that had met several such deaths.
        """
        if self.seconds is None:
            return []
        margin = min(self.seconds / 5, 5 * MINUTE)
        return ["--lifetime", f"{self.seconds - margin:.1f}s", "--lifetime-stagger", f"{margin / 4:.1f}s"]


def _seconds(walltime: str, system: str) -> int:
    """Read 90m or 2h, or a time as the batch system itself would."""
    seconds = 0.0
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", walltime):
        seconds = float(match[1]) * _UNITS[match[2]]
    elif match := re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}", walltime):
        fields = [int(each) for each in re.split("[-:]", walltime)]
        units = (DAY, HOUR, MINUTE, 1) if match[1] else SYSTEMS[system].clock[len(fields) - 1]
        seconds = sum(field * unit for field, unit in zip(fields, units, strict=False))
    if not seconds:
        raise InputError(f"--walltime must be a time such as 02:00:00, 90m or 2h, not {walltime!r}.")
    return ceil(seconds)
