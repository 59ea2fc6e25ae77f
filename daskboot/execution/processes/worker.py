"""A job on its way to a worker process, and what the worker does with it."""

import gc
import importlib
import io
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Self

import cloudpickle

from daskboot.cluster.settings import WORKER_VARIABLES
from daskboot.execution.context import WorkerContext
from daskboot.execution.processes.shared_arrays import SharedArrays
from daskboot.job import Job
from daskboot.models.confine import become_worker, confined_thread, prepared_process
from daskboot.models.generators import States, borrowing_generators, continuing_from
from daskboot.plan import Pass
from daskboot.rows import Rows
from daskboot.stats.tally import Tally

_INSTALLED = {"site-packages", "dist-packages"}
_LIBRARIES = sys.stdlib_module_names | {"daskboot"}  # These are libraries wherever their files lie.

_for_life = ExitStack()
_contexts: dict[str, WorkerContext] = {}
_modules_at_start: set[str] = set()


@dataclass(frozen=True)
class Parcel:
    """A job, with the surroundings that the caller has now."""

    name: str
    job: bytes  # with its rows
    arrays: SharedArrays
    has_users_code: bool
    members: dict[int, object]  # all that its classes hold, by `id`. A patch of a class adds to them.
    directory: str
    path: list[str]
    variables: dict[str, str]

    @classmethod
    def of(cls, job: Job, rows: Rows, resources: ExitStack) -> Self:
        """Workers can load it until `resources` are closed."""
        file = io.BytesIO()
        arrays = SharedArrays()
        pickler = _NotingCode(file, partial(arrays.store_if_large, resources))
        bare_job = replace(job, source=job.source.for_workers().without_features())
        bare_rows = replace(rows, problem=replace(rows.problem))  # without what has been derived from them
        pickler.dump((bare_job, bare_rows))
        has_users_code = any(_is_users(each.__module__) for each in pickler.code)
        classes = {base for each in pickler.code if isinstance(each, type) for base in each.__mro__}
        members = {id(member): member for each in classes for member in list(vars(each).values())}
        surroundings = (os.getcwd(), list(sys.path), dict(os.environ))
        return cls(uuid.uuid4().hex, file.getvalue(), arrays, has_users_code, members, *surroundings)

    def for_worker(self) -> Self:
        return replace(self, members={})


class _NotingCode(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, buffer_callback: Callable[[pickle.PickleBuffer], bool]) -> None:
        super().__init__(file, buffer_callback=buffer_callback)
        self.code: list[type | FunctionType] = []

    def reducer_override(self, thing: object) -> object:
        if isinstance(thing, type | FunctionType):
            self.code.append(thing)
        return super().reducer_override(thing)


def get_ready() -> None:
    become_worker()
    for surrounding in (prepared_process, confined_thread, borrowing_generators):
        _for_life.enter_context(surrounding())  # To enter them for each piece would take as long as a quick fit.
    _modules_at_start.update(sys.modules)
    gc.freeze()  # so that `drop` does not search the libraries for garbage


def load(parcel: Parcel) -> None:
    os.chdir(parcel.directory)
    sys.path[:] = parcel.path
    importlib.invalidate_caches()
    variables = parcel.variables | WORKER_VARIABLES
    if os.environ != variables:
        os.environ.clear()
        os.environ.update(variables)
    job, rows = pickle.loads(parcel.job, buffers=parcel.arrays.mapped())
    _contexts[parcel.name] = WorkerContext(job, rows=rows)


def tally(name: str, passes: tuple[Pass, ...], replicates: range) -> Tally:
    return _contexts[name].tally(passes, replicates)


def try_out(name: str, passes: tuple[Pass, ...], replicates: range, states: States | None) -> tuple[Tally, States]:
    """Redo a fit of the caller's, from the `states` of its generators if it could not seed them."""
    with continuing_from(states):
        return _contexts[name].tally(passes, replicates, is_new=False), States.now()


def has_imported_users_code() -> bool:
    """If not, all the code that it has was installed, or came with a job."""
    return any(map(_is_users, sys.modules.keys() - _modules_at_start))


def drop(name: str, has_users_code: bool) -> None:
    _contexts.pop(name, None)
    if has_users_code:  # cloudpickle would pour a later job's class into this one's, and leave old members in it.
        gc.collect()


def _is_users(module: str | None) -> bool:
    """Whether the module is a script, a notebook or a file of the user's own, as opposed to an installed one."""
    if module is None or module.partition(".")[0] in _LIBRARIES:
        return False
    if module == "__main__" or module not in sys.modules:
        return True
    file = getattr(sys.modules[module], "__dict__", {}).get("__file__")  # A lazy module answers `getattr` by importing.
    return file is not None and _INSTALLED.isdisjoint(Path(file).parts)
