"""Reading a filter from text. Nothing is evaluated.

any   = all {"or" all}
all   = term {"and" term}
term  = "not" term | "(" any ")" | column test
test  = comparison value | ["not"] "in" list | "is" ["not"] ("null" | "finite")
"""

import operator
import re
from collections.abc import Callable
from typing import NoReturn

from daskboot.data.filters.conditions import COMPARISONS, Check, Condition, Join, Joint, Not, compare
from daskboot.errors import InputError

MAX_LENGTH = 100_000
MAX_DEPTH = 50

_TOKEN = re.compile(
    r"""(?P<number>[-+]?(?:\d{1,40}(?:\.\d{0,40})?|\.\d{1,40})(?:[eE][-+]?\d{1,3})?(?![\w.]))
      | (?P<text>'(?:[^']|'')*+'|"(?:[^"]|"")*+")
      | (?P<name>`(?:[^`]|``)*+`)
      | (?P<word>\w[\w.]*)
      | (?P<sign>[=!<>]=|<>|\S)""",
    re.VERBOSE,
)
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None, "nan": None}


def parse_filter(text: str) -> Condition:
    if len(text) > MAX_LENGTH:
        raise InputError(f"The filter is longer than {MAX_LENGTH:,} characters. Give a list of tuples.")
    parser = _Parser(text)
    condition = parser.any(depth=0)
    if parser.tokens:
        parser.fail("'and' or 'or'")
    return condition


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = list(_TOKEN.finditer(text))[::-1]

    def any(self, depth: int) -> Condition:
        return self.series(lambda: self.all(depth), "or", operator.or_)

    def all(self, depth: int) -> Condition:
        return self.series(lambda: self.term(depth), "and", operator.and_)

    def series(self, part: Callable[[], Condition], word: str, join: Join) -> Condition:
        parts = [part()]
        while self.accept(word):
            parts.append(part())
        return parts[0] if len(parts) == 1 else Joint(join, tuple(parts))

    def term(self, depth: int) -> Condition:
        if depth > MAX_DEPTH:
            raise InputError(f"The filter is nested more than {MAX_DEPTH} deep. Write it more plainly.")
        if self.accept("not"):
            return Not(self.term(depth + 1))
        if self.accept("("):
            condition = self.any(depth + 1)
            self.expect(")")
            return condition
        if self.kind() not in ("word", "name", "text"):
            self.fail("a column (in `backticks` if its name is no plain word)")
        return self.test(self.take())

    def test(self, column: str) -> Condition:
        if operation := self.accept(*COMPARISONS):
            return compare(column, operation, self.value())
        if self.accept("is"):
            negated = self.accept("not")
            check = Check(column, self.expect("null", "finite"))
        else:
            negated = self.accept("not")
            if not self.accept("in"):
                self.fail("a comparison such as ==, <, 'in' or 'is null' (put a name with spaces in `backticks`)")
            check = Check(column, "in", among=self.values())
        return Not(check) if negated else check

    def values(self) -> tuple[object, ...]:
        closing = "]" if self.expect("[", "(") == "[" else ")"
        values = []
        while not self.accept(closing):
            values.append(self.value())
            if self.expect(",", closing) == closing:
                break
        return tuple(values)

    def value(self) -> object:
        if self.kind() == "text":
            return self.take()
        if self.kind() == "number":
            digits = self.take()
            return int(digits) if digits.lstrip("+-").isdigit() else float(digits)
        return _CONSTANTS[self.accept(*_CONSTANTS) or self.fail("a number, or text or a date in quotes")]

    def kind(self) -> str | None:
        return self.tokens[-1].lastgroup if self.tokens else None

    def take(self) -> str:
        """The next token, without its quotes."""
        quoted = self.kind() in ("text", "name")
        token = self.tokens.pop()[0]
        return token[1:-1].replace(2 * token[0], token[0]) if quoted else token

    def accept(self, *words: str) -> str:
        """Take the next token if it is one of these, in any letter case."""
        return self.take().lower() if self.tokens and self.tokens[-1][0].lower() in words else ""

    def expect(self, *words: str) -> str:
        return self.accept(*words) or self.fail(" or ".join(map(repr, words)))

    def fail(self, wanted: str) -> NoReturn:
        place = f"at {self.text[self.tokens[-1].start() :][:30]!r}" if self.tokens else "at its end"
        raise InputError(
            f"Cannot read the filter {place}: expected {wanted}. "
            "A filter looks like \"year >= 2020 and city in ['a', 'b']\"."
        )
