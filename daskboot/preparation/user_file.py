"""A model from the user's own Python file."""

import inspect
import re
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daskboot.errors import InputError, suggest

MODEL_FILE = re.compile(r"(.+\.py)(?::(\w*))?")  # the path, and the name in it


def load_model(file: str, name: str) -> object:
    """The object of that name, or an instance if it is a class. A function is called anew for each fit."""
    from daskboot.models.built import as_estimator  # `--help` imports this module, and must not wait for NumPy.

    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"There is no file {file}. Give the model as path/to/file.py:name.")
    try:
        with _neighbours_importable(path.parent):
            names = runpy.run_path(str(path), run_name=f"daskboot_model_{path.stem}")
            found = names.get(name)
            model = found() if inspect.isclass(found) else as_estimator(found)
    except InputError as error:
        raise InputError(f"{file}:{name}: {error}") from None
    except (Exception, SystemExit) as error:  # The file is the user's, and may raise anything.
        raise InputError(f"{file}:{name} raised {type(error).__name__}: {error}") from error
    if name not in names:
        public = [each for each in names if not each.startswith("_")]
        raise InputError(f"{file} defines no {name!r}. {suggest(name, public)}")
    return model


@contextmanager
def _neighbours_importable(folder: Path) -> Iterator[None]:
    """Let the file import the modules beside it, and forget them afterwards.

    cloudpickle sends by value whatever comes from a module that is not loaded, so workers need no files.
    """
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        new = {name: getattr(sys.modules[name], "__file__", None) for name in sys.modules.keys() - before}
        sys.path.remove(str(folder))
        for name, file in new.items():
            top = folder / name.partition(".")[0]
            if file and (Path(file) == top.with_suffix(".py") or Path(file).is_relative_to(top)):
                del sys.modules[name]
