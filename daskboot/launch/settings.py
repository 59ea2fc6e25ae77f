"""daskboot's own settings in Dask's configuration, and how it tunes the clusters that it starts."""

import shlex

import dask
from dask.utils import parse_timedelta

Settings = dict[str, str | int | bool]

# The defaults of `daskboot.<name>-timeout`: how long to wait ...
_TIMEOUTS = {
    "connect": "10 seconds",  # to reach a scheduler
    "worker": "2 minutes",  # without any worker
    "operator": "3 minutes",  # for the runner Pod. After a passing error, the operator waits one to try again.
    "image": "5 minutes",  # for a failed pull to succeed. The kubelet makes five attempts in that time.
    "client": "10 minutes",  # for the client of a cluster on Kubernetes to come back
    "idle": "5 minutes",  # for another call, before the workers on this machine are ended
}
_PLAIN_VARIABLE = "distributed.nanny.pre-spawn-environ."
_TUNING: Settings = {
    "distributed.worker.profile.enabled": False,  # Sampling every 10 ms takes the GIL from the fits.
    "distributed.admin.system-monitor.gil.enabled": False,
    f"{_PLAIN_VARIABLE}MALLOC_TRIM_THRESHOLD_": 2**28,  # Dask's 64 kB makes fits page-fault.
    f"{_PLAIN_VARIABLE}MALLOC_MMAP_THRESHOLD_": 2**25,
    # A fit that holds the GIL stops its worker's heartbeat, and Dask ends a worker after five silent minutes.
    # TCP itself finds a node that is dead or cut off, so this limit is only for a process that is frozen.
    "distributed.scheduler.worker-ttl": "2 hours",
}


def timeout(name: str) -> float:
    """In seconds."""
    return parse_timedelta(dask.config.get(f"daskboot.{name}-timeout", _TIMEOUTS[name]))


def tuning() -> Settings:
    """The Dask settings that suit fits, except where the user's files or variables say otherwise."""
    own = dask.config.collect()
    return {key: dask.config.get(key, value, config=own) for key, value in _TUNING.items()}


def as_variables(settings: Settings) -> dict[str, str]:
    """The environment that gives another process these Dask settings."""
    return {_variable(key): str(value) for key, value in settings.items()}


def exports() -> list[str]:
    """The tuning as lines of a shell script."""
    return [f"export {name}={shlex.quote(value)}" for name, value in as_variables(tuning()).items()]


def _variable(key: str) -> str:
    if key.startswith(_PLAIN_VARIABLE):
        return key.removeprefix(_PLAIN_VARIABLE)
    return "DASK_" + key.upper().replace(".", "__").replace("-", "_")
