"""From the options that say where to run, to the `client` of a job."""

import json
from collections.abc import Callable
from functools import partial, wraps
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from daskboot.cli.crashes import supervise
from daskboot.cli.errors import tell
from daskboot.cli.options import topic, value
from daskboot.errors import InputError

if TYPE_CHECKING:
    from daskboot.execution.backend import Launch

COUNT = value("N", type=click.IntRange(1))
SIZE = (
    ("--workers", "How many workers to start. On a cluster each is a job or a Pod.", COUNT),
    ("--cores", "Cores for each worker. It runs a process on each.", COUNT),
    ("--memory", "Memory for each worker, such as 4GB. Its processes share it.", value("SIZE")),
)
BATCH = (
    ("--walltime", "Batch systems: how long a job lives before it is replaced, such as 2h.", value("TIME")),
    ("--queue", "Batch systems: the queue or partition.", value("NAME")),
    ("--account", "Batch systems: the account or project to charge.", value("NAME")),
)
PODS = (
    ("--image", "Kubernetes: an image with daskboot in it.", value("IMAGE")),
    ("--namespace", "Kubernetes: by default, that of the current context.", value("NAME")),
    ("--secret", "Kubernetes: the Secret that holds the storage's credentials.", value("NAME")),
)
TAKES = {"local": SIZE, **dict.fromkeys(("slurm", "pbs", "sge", "lsf"), SIZE + BATCH), "kubernetes": SIZE + PODS}
EXTRAS = {"hpc": "dask_jobqueue", "kubernetes": "kr8s"}  # each with a module that it installs

options = topic(
    "Where it runs",
    ("--cluster", "Start a cluster for this run.", {"type": click.Choice(list(TAKES))}),
    ("--scheduler", "Use a running Dask scheduler: its address, or its scheduler file.", value("ADDRESS")),
    *SIZE,
    *BATCH,
    *PODS,
)


def supervised(command: Callable[..., None]) -> Callable[..., None]:
    """Have a crash reported, if the command fits models of the user's own choosing in its own process."""

    @wraps(command)
    def run(**given: Any) -> None:
        models = [given["model"]] if isinstance(given["model"], str) else given["model"]
        short_names_only = all(model.isalpha() and model.islower() for model in models)
        elsewhere = given["cluster"] or given["scheduler"] or chosen(given, SIZE)
        if not (short_names_only or elsewhere):
            supervise(models)
        command(**given)

    return run


def client_of(given: dict[str, Any]) -> "Launch | str | None":
    """None leaves the choice to daskboot. A cluster starts only when there is work for it."""
    asked = chosen(given, SIZE + BATCH + PODS)
    if not (given["cluster"] or asked):
        return None if given["scheduler"] is None else _address(given["scheduler"])
    if given["scheduler"] is not None:
        raise InputError("--scheduler uses a running cluster as it is. Leave out the options that start one.")
    kind = given["cluster"] or "local"
    for name in asked.keys() - chosen(given, TAKES[kind]).keys():
        takers = [other for other, taken in TAKES.items() if name in chosen(given, taken)]
        raise InputError(f"--{name} needs --cluster {'|'.join(takers)}.")
    if kind == "local":
        return _local(**asked)
    if kind == "kubernetes":
        return _kubernetes(given, asked)
    return _batch(kind, asked)


def chosen(given: dict[str, Any], among: tuple[tuple[str, str, Any], ...]) -> dict[str, Any]:
    """The values of those options that were given, by name."""
    names = [flag.removeprefix("--") for flag, _, _ in among]
    return {name: given[name] for name in names if given.get(name) is not None}


def require_extra(extra: str) -> None:
    if not find_spec(EXTRAS[extra]):
        raise InputError(f"This needs {EXTRAS[extra]}. Install daskboot with its extra: pip install '.[{extra}]'")


def _local(workers: int | None = None, cores: int = 1, memory: str | None = None) -> "Launch":
    from joblib import cpu_count

    from daskboot.cluster.local.cluster import local_cluster
    from daskboot.cluster.size import Size
    from daskboot.execution.backend import Launch
    from daskboot.execution.memory import system_limit

    size = Size.of(workers or max(1, cpu_count() // cores), cores, memory)
    n_processes = size.workers * cores
    limit = size.memory_per_process if memory else system_limit() // max(n_processes, cpu_count())
    return Launch(partial(local_cluster, n_processes, memory=limit))


def _batch(system: str, asked: dict[str, Any]) -> "Launch":
    require_extra("hpc")
    from daskboot.cluster.batch.cluster import batch_cluster
    from daskboot.cluster.batch.jobscript import JobRequest
    from daskboot.execution.backend import Launch

    return Launch(partial(batch_cluster, JobRequest.of(system, **asked), partial(tell, "Jobs")))


def _kubernetes(given: dict[str, Any], asked: dict[str, Any]) -> "Launch":
    require_extra("kubernetes")
    from daskboot.cluster.kubernetes.cluster import kubernetes_cluster
    from daskboot.cluster.kubernetes.manifests import PodOptions
    from daskboot.execution.backend import Launch

    pod_options = PodOptions.of(**asked)
    for place in (each for each in (*given["data"], given["test"]) if isinstance(each, str)):
        pod_options.reachable(place)
    return Launch(partial(kubernetes_cluster, pod_options, partial(tell, "Pods")))


def _address(scheduler: str) -> str:
    if "://" in scheduler or not (scheduler.endswith(".json") or Path(scheduler).is_file()):
        return scheduler
    try:
        return str(json.loads(Path(scheduler).read_text())["address"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"Cannot read an address from {scheduler} ({error}). `dask scheduler --scheduler-file` makes it."
        ) from error
