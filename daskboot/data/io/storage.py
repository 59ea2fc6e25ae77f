"""Finding the filesystem behind a path or URL, and naming the place without its credentials."""

import os
import re
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from daskboot.errors import InputError

_URL = re.compile(r"(?P<scheme>[A-Za-z][\w+.-]+://)(?P<login>[^/?]*@|[^/?:]*:[^?@]*@)?(?P<place>.*)", re.S)
# A "?" starts the options only where "name=" follows it. Elsewhere it is a wildcard.
_OPTIONS = re.compile(r"\?(?=\w+=)")
_SECRET = re.compile(r"(^|&)\w*(sig|secret|token|password|credential|key)\w*=", re.I)


def absolute(location: str | os.PathLike[str]) -> str:
    """A form of the location that means the same in any process, and that is safe to send to one."""
    text = os.fspath(location)
    url = _URL.fullmatch(text)
    if url is None:
        return os.path.abspath(os.path.expanduser(text))
    if ":" in (url["login"] or "") or _SECRET.search(_split_options(text)[1]):
        raise InputError(
            f"The URL of {public_name(text)} holds credentials, which would reach logs and the scheduler. "
            "Set them in the environment instead (for S3, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY)."
        )
    return text


def public_name(location: str | os.PathLike[str]) -> str:
    """The location for messages and reports: a URL loses its login and its options."""
    text = os.fspath(location)
    url = _URL.fullmatch(text)
    return text if url is None else url["scheme"] + _split_options(url["place"])[0]


def locate(location: str | os.PathLike[str]) -> tuple[fs.FileSystem, str]:
    """The filesystem and the path within it. Each process takes credentials from its own environment."""
    text = absolute(location)
    if not _URL.fullmatch(text):
        return fs.LocalFileSystem(), text.replace(os.sep, "/")
    place, options = _split_options(text)
    try:
        filesystem, path = fs.FileSystem.from_uri(quote(place, safe="/:@%") + (options and f"?{options}"))
    except (OSError, ImportError, ValueError, pa.ArrowException) as error:
        raise InputError(f"Cannot open {public_name(text)}: {error}") from error
    return filesystem, path.rstrip("/")


def _split_options(url: str) -> tuple[str, str]:
    place, *options = _OPTIONS.split(url, maxsplit=1)
    return place, "".join(options)
