"""Making the example of each of a result's members complete, so that it can be pasted from `help()`."""

import inspect
from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_EXAMPLES = "Examples\n--------\n"


def examples_begin_with(set_up: str) -> Callable[[Class], Class]:
    """Put some lines of doctest at the top of the Examples of a class, and of each member that it defines."""
    heading = f"{_EXAMPLES}{inspect.cleandoc(set_up)}\n"

    def complete(cls: Class) -> Class:
        public = [member for name, member in vars(cls).items() if not name.startswith("_")]
        for each in (cls, *public):
            if each.__doc__ and "Examples" in each.__doc__:
                each.__doc__ = inspect.cleandoc(each.__doc__).replace(_EXAMPLES, heading)
        return cls

    return complete
