"""Recognising the classes of libraries that need not be installed, and deriving from them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any
from weakref import WeakValueDictionary


def library(value: object) -> str:
    """The package that defines the value's own class."""
    return type(value).__module__.partition(".")[0]


def library_class(value: object) -> type:
    """The value's class as it was given, before an adapter derived from it."""
    return next(cls for cls in type(value).__mro__ if cls.__module__.partition(".")[0] != "daskboot")


def descends_from(value: object, package: str, *names: str) -> bool:
    """`isinstance` for classes that need not have been imported."""
    return any(cls.__name__ in names and cls.__module__.partition(".")[0] == package for cls in type(value).__mro__)


def subclass(base: type, **members: object) -> type:
    """A class that differs in some members, and goes by the same name in messages."""
    return type(base.__name__, (base,), {"__module__": __name__, **members})


def once_for_each_class(derive: Callable[[Any], type]) -> Callable[[Any], Any]:
    """`functools.cache` for a function that derives a subclass, but one that keeps no class of the user's alive."""
    derived: WeakValueDictionary[int, type] = WeakValueDictionary()  # A living subclass keeps its base's id in use.

    @wraps(derive)
    def cached(base: type) -> type:
        return derived.get(id(base)) or derived.setdefault(id(base), derive(base))

    return cached


@contextmanager
def replaced(instance: object, **attributes: object) -> Iterator[None]:
    """Give an object other parameters or methods inside a `with` block."""
    own = vars(instance)
    before = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del own[name]
        own.update(before)
