"""daskboot's own settings in Dask's configuration, and Dask's settings for the clusters that daskboot starts.

Dask is imported only on demand, since a call with no cluster should not wait for it.
"""

import shlex

Settings = dict[str, str | int | bool]

TICK_SECONDS = 0.05  # between two looks at a run's progress, while it is waited for
# The defaults of `daskboot.<name>-timeout`: how long to wait ...
_TIMEOUTS = {
    "connect": "10 seconds",  # to reach a scheduler
    "worker": "2 minutes",  # without any worker
    "operator": "3 minutes",  # for the runner Pod. After a passing error, the operator waits one to try again.
    "image": "5 minutes",  # for a failed pull to succeed. The kubelet makes five attempts in that time.
    "client": "10 minutes",  # for the client of a cluster on Kubernetes to come back
    "idle": "5 minutes",  # for another call, before the workers on this machine are ended
}
# glibc's thresholds, and Dask's of 64 kB, hand memory back so eagerly that every fit page-faults.
ALLOCATOR_VARIABLES = {"MALLOC_TRIM_THRESHOLD_": 2**28, "MALLOC_MMAP_THRESHOLD_": 2**25}
# What a worker on this machine must be started with.
WORKER_VARIABLES = {
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1"),
    **{name: str(value) for name, value in ALLOCATOR_VARIABLES.items()},
}
_PLAIN_VARIABLE = "distributed.nanny.pre-spawn-environ."
_TUNING: Settings = {
    "distributed.worker.profile.enabled": False,  # Sampling every 10 ms takes the GIL from the fits.
    "distributed.admin.system-monitor.gil.enabled": False,
    # To see whether a message is large, Dask samples it with Python's generator, which a model may be drawing from.
    "distributed.comm.offload": False,
    **{_PLAIN_VARIABLE + name: value for name, value in ALLOCATOR_VARIABLES.items()},
    # A fit that holds the GIL stops its worker's heartbeat, and Dask ends a worker after five silent minutes.
    # TCP itself finds a node that is dead or cut off, so this limit is only for a process that is frozen.
    "distributed.scheduler.worker-ttl": "2 hours",
}


def timeout(name: str) -> float:
    """In seconds."""
    import dask
    from dask.utils import parse_timedelta

    return parse_timedelta(dask.config.get(f"daskboot.{name}-timeout", _TIMEOUTS[name]))


def tuning() -> Settings:
    """The Dask settings that suit fits, except where the user's files or variables say otherwise."""
    import dask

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
