"""Recognising the classes of libraries that need not be installed, and deriving from them."""


def library(value: object) -> str:
    """The package that defines the value's own class."""
    return type(value).__module__.partition(".")[0]


def descends_from(value: object, package: str, *names: str) -> bool:
    """`isinstance` for classes that need not have been imported."""
    return any(cls.__name__ in names and cls.__module__.partition(".")[0] == package for cls in type(value).__mro__)


def subclass(base: type, **members: object) -> type:
    """A class that differs in some members, and goes by the same name in messages."""
    return type(base.__name__, (base,), members)
