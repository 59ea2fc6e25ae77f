"""Keeping the keys, tokens and passwords among a model's parameters out of all that is shown or stored."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from numbers import Number
from types import FunctionType, ModuleType

HIDDEN = "***"
MIN_LENGTH = 4  # Hiding a shorter text wherever it occurs would garble a message, and give the text away.
MAX_DEPTH = 12  # of objects inside objects: more than any nest of models, and an end to following a whole program

_ANYWHERE = r"secret|passw(?:or)?d|passphrase|credential|api_?-?key|access_?key|private_?key|authorization"
# Only as the last word: `token_pattern`, `max_tokens` and `key_column` are no secrets.
_AT_THE_END = r"token|(?<![a-z])(?:key|keys|pwd|pass|auth|bearer|cookies?|sig|signature|sas|jwt|dsn)"
_NAME = rf"(?:(?:{_ANYWHERE})[\w-]*|{_AT_THE_END}|(?-i:(?<=[a-z])Key))"
_SECRET_NAME = re.compile(rf"{_NAME}$", re.I)
_SECRETS_IN_TEXT = [
    re.compile(pattern, re.I)
    for pattern in (
        r"://([^/\s@'\"]+)@",  # a URL's login
        r"://[^\s?'\"]*\?([\w%.-]+=[^\s'\"]*)",  # a URL's query, which may be a signature under any name
        r"\b(?:Bearer|Basic) (?!(?-i:[A-Z]?[a-z_]+)(?![\w.~+/=-]))([\w.~+/=-]{8,})",  # but not "basic regression"
        rf"{_NAME}['\"]?\s*[=:]\s*['\"]+([^'\"]+)",  # api_key='...'
        rf"{_NAME}=([^\s'\";&,)]+)",  # Password=...; in a connection string
    )
]
# Under any name: the prefixes that some services give their keys, a JSON web token, and a private key.
_ISSUED_KEY = re.compile(
    r"(?<![\w-])(?:sk-|[sr]k_(?:live|test)_|hf_|gh[opsu]_|github_pat_|glpat-|xox[abp]-|AKIA|ASIA|AIza|eyJ)"
    r"[\w.-]*[A-Za-z0-9]{16}[\w.-]*|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]+"
)
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
_ONE_WORD = re.compile(r"[\w+=-][\w+/=-]{19,511}", re.ASCII)  # of a key's length, and no path or file name
_DIGITS_AMONG_LETTERS = re.compile(r"(?<=[A-Za-z])\d+(?=[A-Za-z])")
_FEWEST_DIGIT_RUNS = 3  # Names such as "resnet50v2" have fewer, and nearly all random keys more.


def is_secret(name: object, value: object) -> bool:
    """Whether the value under this name is one. A number under a word like "pass" is more likely a class's weight."""
    if not isinstance(name, str) or isinstance(value, bool | None):
        return False
    if isinstance(value, str) and _looks_random(value):
        return True
    return bool(re.search(_ANYWHERE, name, re.I) if isinstance(value, Number) else _SECRET_NAME.search(name))


def secrets_in(value: object) -> set[str]:
    """The texts, at any depth, that stand under the name of a secret or have the form of one."""
    return {text for text in _search(value, False, 0, set()) if len(text) >= MIN_LENGTH}


def hide(text: str, secrets: Collection[str] = ()) -> str:
    """The text without these secrets, and without anything that has the form of one."""
    return hide_known(text, {*secrets, *secrets_in(text)})


def hide_known(text: str, secrets: Collection[str]) -> str:
    """For the user's own words, such as a name, where the form of a secret means nothing."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def _search(value: object, secret: bool, depth: int, seen: set[tuple[int, bool]]) -> Iterator[str]:
    if isinstance(value, bytes):
        value = value.decode(errors="replace") if secret else ""
    if isinstance(value, str):
        found = [text for pattern in _SECRETS_IN_TEXT for text in pattern.findall(value)]
        yield from (text for text in found if text not in ("None", "True", "False"))
        yield from _ISSUED_KEY.findall(value)
        if secret:
            yield value
    elif isinstance(value, Number):
        if secret:
            yield str(value)
    elif depth < MAX_DEPTH and (id(value), secret) not in seen:
        seen.add((id(value), secret))
        for name, item in _named_contents(value):
            yield from _search(item, secret or is_secret(name, item), depth + 1, seen)


def _looks_random(text: str) -> bool:
    if not _ONE_WORD.fullmatch(text):
        return False
    return bool(_UUID.fullmatch(text)) or len(_DIGITS_AMONG_LETTERS.findall(text)) >= _FEWEST_DIGIT_RUNS


def _named_contents(value: object) -> list[tuple[object, object]]:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], str):  # such as a header
        return [(None, value[0]), (value[0], value[1])]
    if isinstance(value, list | tuple | set | frozenset):
        return [(None, item) for item in value]
    if isinstance(value, partial):
        return [(None, value.args), *value.keywords.items()]
    if isinstance(value, type | FunctionType | ModuleType):
        return []
    # What a fit has learnt ends in an underscore. It can be large, and is never shown.
    return [(name, item) for name, item in getattr(value, "__dict__", {}).items() if not name.endswith("_")]
