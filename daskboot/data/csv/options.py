"""What a caller may say about CSV files. What is left unsaid is taken from the files."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Self

from pandas.api.types import is_list_like

from daskboot.errors import InputError, suggest


@dataclass(frozen=True)
class CsvOptions:
    sep: str | None = None
    decimal: str | None = None
    skip_rows: int | None = None  # lines above the header
    encoding: str = "utf-8"
    missing: tuple[str, ...] = ()  # marks of a missing value, beside the usual ones
    text: tuple[str, ...] = ()  # columns to take as text whatever they look like

    @classmethod
    def of(cls, options: object) -> Self | None:
        """The options in `csv=`, or None if it sets none."""
        if options is None:
            return None
        if not isinstance(options, Mapping):
            raise InputError(f"csv must be a dict of options, such as {{'sep': ';'}}, not {repr(options)[:80]}.")
        known = [field.name for field in fields(cls)]
        for name in options.keys() - known:
            raise InputError(f"There is no CSV option {name!r}. {suggest(name, known)}")
        given = {name: value for name, value in options.items() if value is not None}
        given |= {name: _texts(name, given[name]) for name in given.keys() & {"missing", "text"}}
        if given.get("sep") in ("\\t", "tab"):
            given["sep"] = "\t"
        return cls(**given) if any(value != () for value in given.values()) else None

    def __post_init__(self) -> None:
        for name, mark in (("sep", self.sep), ("decimal", self.decimal)):
            is_character = isinstance(mark, str) and len(mark) == 1 and mark.isascii() and mark not in '"\r\n\0'
            if mark is not None and not is_character:
                raise InputError(f"The CSV option {name} must be one ASCII character, not {mark!r}.")
        is_count = isinstance(self.skip_rows, Integral) and not isinstance(self.skip_rows, bool)
        if self.skip_rows is not None and not (is_count and 0 <= self.skip_rows < 2**31):
            raise InputError(f"The CSV option skip_rows must be a count of lines, not {self.skip_rows!r}.")
        try:
            codecs.decode(b"", self.encoding) + ""  # Some codecs, such as rot13, do not turn bytes into text.
        except (LookupError, TypeError) as error:
            raise InputError(f"There is no encoding {self.encoding!r}. Try cp1252 or utf-16.") from error


def option(name: str, value: object) -> str:
    """How to set an option, for a message."""
    return f"--{name.replace('_', '-')} {value!r} (in Python, csv={{{name!r}: {value!r}}})"


def _texts(name: str, given: object) -> tuple[str, ...]:
    values = list(given) if is_list_like(given) and not isinstance(given, Mapping) else [given]  # type: ignore[call-overload]
    if not all(isinstance(value, str | Real) and not isinstance(value, bool) for value in values):
        raise InputError(f"The CSV option {name} must be a list of texts or numbers, not {repr(given)[:80]}.")
    return tuple(str(value).strip() for value in values)
