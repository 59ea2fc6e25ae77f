"""Giving a worker that has served earlier calls the user's code and environment as they are now."""

import importlib
import os
import sys
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType, ModuleType
from typing import BinaryIO, Self

import cloudpickle

from daskboot.cluster.local.cluster import ENVIRONMENT

_INSTALLED = {"site-packages", "dist-packages"}
# These are libraries even when they are run from a checkout.
_LIBRARIES = sys.stdlib_module_names | {"__main__", "daskboot", "numpy", "pandas", "scipy", "sklearn"}

_registry_lock = threading.Lock()  # cloudpickle has one list of by-value modules for the whole process.
_library_modules: set[str] = set()  # those that a worker has already looked at


@dataclass(frozen=True)
class CallerEnvironment:
    directory: str
    path: list[str]
    variables: dict[str, str]

    @classmethod
    def current(cls) -> Self:
        return cls(os.getcwd(), list(sys.path), dict(os.environ))

    def adopt(self) -> None:
        """Also forget the user's modules, so that they are imported afresh."""
        os.chdir(self.directory)
        sys.path[:] = self.path
        for name in os.environ.keys() - self.variables.keys():
            del os.environ[name]
        os.environ.update(self.variables | ENVIRONMENT)
        for name in sys.modules.keys() - _library_modules:
            if _is_users(sys.modules[name]):
                del sys.modules[name]
            else:
                _library_modules.add(name)
        importlib.invalidate_caches()


def dump_with_user_code(thing: object, file: BinaryIO) -> None:
    """Pickle classes and functions of the user's own modules by value, and not by name.

    By name, a worker would run what is on disk. That is not what this process runs if the file has been edited since
    it was imported, or a class patched, and the two would then fit different models in one run.
    """
    try:
        with _registry_lock, ExitStack() as registered:
            _ByValue(file, registered).dump(thing)
    except Exception:  # The code refers to a lock, a connection or the like, of which an import makes a new one.
        file.seek(0)
        file.truncate()
        cloudpickle.dump(thing, file)


class _ByValue(cloudpickle.Pickler):
    def __init__(self, file: BinaryIO, registered: ExitStack) -> None:
        super().__init__(file)
        self._registered = registered

    def reducer_override(self, thing: object) -> object:
        module = sys.modules.get(thing.__module__) if isinstance(thing, type | FunctionType) else thing
        if (
            isinstance(module, ModuleType)
            and _is_users(module)
            and module.__name__ not in cloudpickle.list_registry_pickle_by_value()
        ):
            cloudpickle.register_pickle_by_value(module)
            self._registered.callback(cloudpickle.unregister_pickle_by_value, module)
        return super().reducer_override(thing)


def _is_users(module: object) -> bool:
    attributes = getattr(module, "__dict__", {})  # A lazy module would answer `getattr` by importing something.
    package = str(attributes.get("__name__")).partition(".")[0]
    file = str(attributes.get("__file__"))
    return package not in _LIBRARIES and file.endswith(".py") and _INSTALLED.isdisjoint(Path(file).parts)
