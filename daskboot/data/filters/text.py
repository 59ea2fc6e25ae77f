"""Reading a filter from text. Python's parser finds its structure, and sees none of its names or values.

Nothing is evaluated.
"""

import ast
import re
from typing import NoReturn

from daskboot.data.filters.conditions import Check, Condition, compare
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
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_SYNTAX = {word: word for word in (*_COMPARISONS.values(), *"()[],", "and", "or", "not", "in", "is")}
_SYNTAX |= {"=": "==", "<>": "!="}
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None, "nan": None}


def parse_filter(text: str) -> Condition:
    if len(text) > MAX_LENGTH:
        raise InputError(f"The filter is longer than {MAX_LENGTH:,} characters. Give a list of tuples.")
    tokens = list(_TOKEN.finditer(text))
    # Each token gets a line, so a node's line number leads back to it. Any name or value stands there as x.
    lines = [_SYNTAX.get(token[0].lower(), "?" if token.lastgroup == "sign" else "x") for token in tokens]
    try:
        tree = ast.parse(" \\\n".join(lines), mode="eval")
    except (SyntaxError, RecursionError, MemoryError) as error:  # The last two come of deep nesting.
        _fail(tokens, getattr(error, "lineno", 1), "comparisons, joined by 'and' or 'or'")
    return Condition("and", (_condition(tree.body, tokens, 0),))


def _condition(node: ast.expr, tokens: list[re.Match[str]], depth: int) -> Condition | Check:
    if depth > MAX_DEPTH:
        raise InputError(f"The filter is nested more than {MAX_DEPTH} deep. Write it more plainly.")
    if isinstance(node, ast.BoolOp):
        parts = tuple(_condition(part, tokens, depth + 1) for part in node.values)
        return Condition("or" if isinstance(node.op, ast.Or) else "and", parts)
    if isinstance(node, ast.UnaryOp):
        return Condition("not", (_condition(node.operand, tokens, depth + 1),))
    match node:
        case ast.Compare(ast.Name(lineno=line), [operation], [right]) if tokens[line - 1].lastgroup != "number":
            column = _unquoted(tokens[line - 1])
        case _:
            _fail(tokens, node.lineno, "a column, and one comparison such as ==, <, 'in' or 'is null'")
    if isinstance(operation, ast.In | ast.NotIn):
        check = Check(column, "in", tuple(_value(item, tokens) for item in getattr(right, "elts", [right])))
    elif not isinstance(operation, ast.Is | ast.IsNot):
        check = compare(column, _COMPARISONS[type(operation)], _value(right, tokens))
    elif isinstance(right, ast.Name) and (word := tokens[right.lineno - 1][0].lower()) in ("null", "finite"):
        check = Check(column, word)
    else:
        _fail(tokens, right.lineno, "'null' or 'finite'")
    return Condition("not", (check,)) if isinstance(operation, ast.NotIn | ast.IsNot) else check


def _value(node: ast.expr, tokens: list[re.Match[str]]) -> object:
    token = tokens[node.lineno - 1]
    if not isinstance(node, ast.Name) or not (token.lastgroup in ("text", "number") or token[0].lower() in _CONSTANTS):
        _fail(tokens, node.lineno, "a number, or text or a date in quotes")
    if token.lastgroup == "number":
        return int(token[0]) if token[0].lstrip("+-").isdigit() else float(token[0])
    return _CONSTANTS.get(token[0].lower(), _unquoted(token))


def _unquoted(token: re.Match[str]) -> str:
    text = token[0]
    return text[1:-1].replace(2 * text[0], text[0]) if token.lastgroup in ("text", "name") else text


def _fail(tokens: list[re.Match[str]], line: int | None, wanted: str) -> NoReturn:
    rest = "".join(token.string[token.start() :] for token in tokens[(line or 1) - 1 :][:1])
    raise InputError(
        f"Cannot read the filter at {rest[:30]!r}: expected {wanted}. A filter looks like "
        "\"year >= 2020 and city in ['a', 'b']\", with `backticks` around a name that is no plain word."
    )
