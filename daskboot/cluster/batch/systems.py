"""How the four batch systems differ: in their commands, their answers and their way to write a time."""

import signal
from dataclasses import dataclass

# Importing dask-jobqueue makes Ctrl-C end the process with status 0, as if the run had succeeded.
_on_interrupt = signal.getsignal(signal.SIGINT)
from dask_jobqueue import LSFCluster, PBSCluster, SGECluster, SLURMCluster  # noqa: E402
from dask_jobqueue.core import Job as JobScript  # noqa: E402

signal.signal(signal.SIGINT, _on_interrupt)

SECOND = 1
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# What `sbatch --parsable`, `qsub -terse` and many sites' wrappers print.
_BARE_NUMBER = r"^\s*(?P<number>\d+)(;(?P<cluster>[\w.-]+))?\s*$"


@dataclass(frozen=True)
class BatchSystem:
    script: type[JobScript]  # also has the commands that submit a job and cancel one by number
    account_keyword: str  # under which `script` takes the account
    receipts: tuple[str, ...]  # patterns for the line that gives a new job's number, the surest first
    list_command: str  # lists a {user}'s jobs, each on a line that starts with its number
    cancel_by_name: str  # a line of shell that cancels all of a {user}'s jobs that have a {name}
    time_units: dict[int, tuple[int, ...]]  # what each field stands for, in a time of so many fields
    finished: str | None = None  # a pattern for the line of a job that is listed although it has ended


SYSTEMS = {
    "slurm": BatchSystem(
        script=SLURMCluster.job_cls,
        account_keyword="account",
        receipts=(r"Submitted batch job (?P<number>\d+)( on cluster (?P<cluster>[\w.-]+))?", _BARE_NUMBER),
        list_command="squeue --all -h -o %A -u {user}",
        cancel_by_name="scancel --user {user} --name {name}",
        time_units={1: (MINUTE,), 2: (MINUTE, SECOND), 3: (HOUR, MINUTE, SECOND)},
    ),
    "pbs": BatchSystem(
        script=PBSCluster.job_cls,
        account_keyword="account",
        receipts=(r"^\s*(?P<number>\d+)\.[A-Za-z][\w.-]*\s*$", _BARE_NUMBER),
        list_command="qstat -u {user}",
        cancel_by_name="qdel $(qselect -u {user} -N {name})",
        time_units={1: (SECOND,), 2: (MINUTE, SECOND), 3: (HOUR, MINUTE, SECOND)},
        finished=r"\sC\s+\S+\s*$",  # Torque's state for completed. One more column follows it.
    ),
    "sge": BatchSystem(
        script=SGECluster.job_cls,
        account_keyword="project",
        receipts=(r"Your job (?P<number>\d+) \(", _BARE_NUMBER),
        list_command="qstat -u {user}",
        cancel_by_name="qdel {name}",
        time_units={1: (SECOND,), 2: (MINUTE, SECOND), 3: (HOUR, MINUTE, SECOND)},
    ),
    "lsf": BatchSystem(
        script=LSFCluster.job_cls,
        account_keyword="project",
        receipts=(r"Job <(?P<number>\d+)> is submitted",),
        list_command="bjobs -u {user}",
        cancel_by_name="bkill -J {name} 0",
        time_units={1: (MINUTE,), 2: (HOUR, MINUTE), 3: (HOUR, MINUTE, SECOND)},
    ),
}
