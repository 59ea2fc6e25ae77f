"""Making sure that a cluster runs the same code as its client."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

from daskboot.errors import ClusterError

if TYPE_CHECKING:
    from distributed import Client
    from distributed.client import VersionsDict

Versions = dict[str, str | None]  # None for what is not installed
PYTHON = "{}.{}".format(*sys.version_info)
# The packages whose versions must agree, each with its module. A scheduler is spared the import of scikit-learn.
_ON_SCHEDULER = {"daskboot": "daskboot"}
_ON_WORKERS = _ON_SCHEDULER | {"scikit-learn": "sklearn"}


def _portable_probe() -> Callable[..., Versions]:
    def probe(packages: dict[str, str] = _ON_WORKERS) -> Versions:
        versions: Versions = {"Python": "{}.{}".format(*sys.version_info)}
        for package, module in packages.items():
            versions[package] = import_module(module).__version__ if find_spec(module) else None
        return versions

    return probe


installed = _portable_probe()  # A local function travels by value, and so also to where daskboot is not.


def require_same_on_cluster(client: "Client") -> None:
    # Dask's own report comes first. It sends no bytecode, which another Python could not run.
    report = cast("VersionsDict", client.get_versions())
    places = {f"Worker {address}": each for address, each in report["workers"].items()}
    for place, theirs in {"The scheduler": report["scheduler"], **places}.items():
        major, minor, *_ = theirs["packages"]["python"].split(".")
        require_same({"Python": PYTHON}, {"Python": f"{major}.{minor}"}, place)
    require_same(installed(_ON_SCHEDULER), client.run_on_scheduler(installed, _ON_SCHEDULER), "The scheduler")
    for address, versions in client.run(installed, on_error="ignore").items():
        require_same(installed(), versions, f"Worker {address}")


def require_same(ours: Versions, theirs: Versions, place: str) -> None:
    for package, version in ours.items():
        if theirs[package] != version:
            has = f"has {package} {theirs[package]}" if theirs[package] else f"lacks {package}"
            raise ClusterError(f"{place} {has}. Install {package} {version} there, as on this machine.")
