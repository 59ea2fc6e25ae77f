"""What is asked of a batch system: the script of a worker's job, as dask-jobqueue writes it."""

import os
import re
import secrets
import shlex
import string
import sys
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any, Self

import dask

from daskboot.cluster.batch.systems import DAY, HOUR, MINUTE, SECOND, SYSTEMS, JobScript
from daskboot.cluster.settings import exports
from daskboot.cluster.size import MIB, Size
from daskboot.errors import InputError

CERTIFICATE_FILE = "certificate.pem"
KEY_FILE = "key.pem"
RETIREMENT_SHARE = 0.2  # of the walltime, by which processes retire ahead of it
LONGEST_RETIREMENT = 5 * MINUTE  # ample to hand on a tally
_UNITS = {"s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY}
_NAME = re.compile(r"[\w@][\w@.,:+/=-]*", re.ASCII)  # Directives have no quoting that all systems share.


@dataclass(frozen=True)
class JobRequest:
    """The options, checked, and completed from the `jobqueue` section of Dask's configuration."""

    system: str
    size: Size
    seconds: int | None
    queue: str | None
    account: str | None
    job_name: str  # that all jobs of this run have, and no others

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
        seconds = _seconds(str(walltime), system) if walltime else None
        # Letters only, since a job's log is found by the number in its name.
        suffix = "".join(secrets.choice(string.ascii_lowercase) for _ in range(8))
        request = cls(system, size, seconds, queue, account, f"{site['name']}-{suffix}")
        if system == "sge" and request._slots < size.cores:
            raise InputError(
                "SGE gives a job several cores only in one of the site's parallel environments. Add one, "
                f"such as '-pe smp {size.cores}', to Dask's jobqueue.sge.job-extra-directives."
            )
        return request

    def setting(self, key: str) -> Any:
        return dask.config.get(f"jobqueue.{self.system}.{key}", None)

    def folder_setting(self, key: str) -> Path | None:
        if chosen := self.setting(key):
            return Path(os.path.expandvars(chosen)).expanduser().absolute()
        return None

    @property
    def log_folder(self) -> Path:
        """By default the folder that the job is submitted from."""
        return self.folder_setting("log-directory") or Path()

    def script(self, worker: str, scheduler: str, keys: Path) -> JobScript:
        """The job whose processes are called `worker`, or `worker-0`, `worker-1` and so on."""
        system = SYSTEMS[self.system]
        certificate = str(keys / CERTIFICATE_FILE)
        tls = ["--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", str(keys / KEY_FILE)]
        arguments = [*tls, "--no-dashboard", "--dashboard-address", "127.0.0.1:0", *self._lifetime()]
        particular = {"queue": self.queue, "walltime": self._walltime(), system.account_keyword: self.account}
        if self.system == "sge":  # dask-jobqueue requests no memory, and SGE counts a request once for each slot.
            per_slot = ceil(self.size.memory / self._slots / MIB)
            particular["resource_spec"] = self.setting("resource-spec") or f"mem_free={per_slot}M"
        return system.script(
            scheduler,
            name=worker,
            job_name=self.job_name,
            cores=self.size.cores,
            processes=self.size.cores,
            memory=self.size.memory,
            protocol="tls",
            python=self.setting("python") or shlex.quote(sys.executable),
            log_directory=str(self.log_folder),
            job_script_prologue=[f"cd {shlex.quote(os.getcwd())}", *exports(), *self.setting("job-script-prologue")],
            worker_extra_args=[*map(shlex.quote, arguments), *self.setting("worker-extra-args")],
            **particular,
        )

    @property
    def _slots(self) -> int:
        """How many slots Grid Engine gives a job at least."""
        directives = " ".join(self.setting("job-extra-directives") or [])
        environment = re.search(r"-pe\s+\S+\s+(\d+)", directives)
        return int(environment[1]) if environment else 1

    def _walltime(self) -> str | None:
        if self.seconds is None:
            return None
        if self.system == "lsf":
            hours, minutes = divmod(ceil(self.seconds / MINUTE), 60)
            return f"{hours:02}:{minutes:02}"
        minutes, seconds = divmod(self.seconds, 60)
        hours, minutes = divmod(minutes, 60)
        return f"{hours:02}:{minutes:02}:{seconds:02}"

    def _lifetime(self) -> list[str]:
        """Have processes retire ahead of the walltime, and not all at once, so that they hand on tallies.

        If processes were killed, Dask would blame their tasks, and give up on a task that had met several deaths.
        """
        if self.seconds is None:
            return []
        margin = min(RETIREMENT_SHARE * self.seconds, LONGEST_RETIREMENT)
        return ["--lifetime", f"{self.seconds - margin:.1f}s", "--lifetime-stagger", f"{margin / 4:.1f}s"]


def _seconds(walltime: str, system: str) -> int:
    """Read 90m or 2h, or a time as the batch system itself would."""
    seconds = 0.0
    if match := re.fullmatch(r"(?P<amount>\d+(\.\d+)?)(?P<unit>[smhd])", walltime):
        seconds = float(match["amount"]) * _UNITS[match["unit"]]
    elif match := re.fullmatch(r"(?P<days>\d+-)?\d+(:\d+){0,2}", walltime):
        fields = [int(each) for each in re.split("[-:]", walltime)]
        units = (DAY, HOUR, MINUTE, SECOND) if match["days"] else SYSTEMS[system].time_units[len(fields)]
        seconds = sum(field * unit for field, unit in zip(fields, units, strict=False))
    if not seconds:
        raise InputError(f"--walltime must be a time such as 02:00:00, 90m or 2h, not {walltime!r}.")
    return ceil(seconds)
