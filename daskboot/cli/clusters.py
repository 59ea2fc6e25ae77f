"""From the options that say where to run, to the `client` of a job."""

from functools import partial
from typing import Any

import click

from daskboot.cli.options import topic, value
from daskboot.errors import InputError

options = topic(
    "Where it runs",
    ("--cluster", "Start a cluster for this run.", {"type": click.Choice(["local"])}),
    ("--scheduler", "Use a running Dask scheduler.", value("ADDRESS")),
    ("--workers", "How many workers to start.", value("N", type=click.IntRange(1))),
    ("--memory", "Memory for each worker, such as 4GB.", value("SIZE")),
)


def client_of(given: dict[str, Any]) -> Any:
    """None leaves the choice to daskboot. A cluster starts only after the job has been checked."""
    from joblib import cpu_count

    from daskboot.cluster.venue import Launch

    if given["scheduler"] and (given["cluster"] or given["workers"] or given["memory"]):
        raise InputError("--scheduler uses a running cluster as it is. Leave out the options that start one.")
    if not (given["cluster"] or given["workers"] or given["memory"]):
        return given["scheduler"]
    from daskboot.cluster.local import local_cluster

    return Launch(partial(local_cluster, given["workers"] or cpu_count(), memory=given["memory"] or "auto"))
