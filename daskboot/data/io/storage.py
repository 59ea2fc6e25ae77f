"""Finding the filesystem behind a path or URL, and naming the place without its credentials."""

import os
import re
from urllib.parse import quote, unquote

import pyarrow as pa
from pyarrow import fs

from daskboot.data.types import Location
from daskboot.errors import InputError

_URL = re.compile(r"[A-Za-z][\w+.-]+://")
# What stands between the scheme and the host. A password may hold slashes, and `Path` drops one of the two.
_LOGIN = re.compile(r"(?P<scheme>\b[A-Za-z][\w+.-]+://?)(?P<login>[^/?\s]*|[^/?:\s]*:(?!\d+/)[^?@\s]*)@")
# A "?" starts the options only where "name=" follows it, or in a web address. Elsewhere it is a wildcard.
_OPTIONS = re.compile(r"""\?(?=[\w.%&-]+=)[^\s'"]*""")
_WEB_OPTIONS = re.compile(r"""(?P<place>\bhttps?://?[^?#\s]*)[?#][^\s'"]*""", re.IGNORECASE)

# Anything that is not listed here may be a secret.
_SCHEMES_WITH_PUBLIC_LOGIN = ("abfs://", "abfss://", "hdfs://", "viewfs://")  # a container, or a user's name
_PUBLIC_OPTIONS = {
    *("region", "scheme", "endpoint_override", "allow_bucket_creation", "allow_bucket_deletion"),
    *("allow_delayed_open", "smart_defaults", "tls_ca_file_path", "tls_ca_dir_path", "tls_verify_certificates"),
    *("location", "project_id", "retry_limit_seconds", "use_mmap"),
    *("blob_storage_authority", "dfs_storage_authority", "credential_kind", "enable_tls", "background_writes"),
    *("user", "replication", "buffer_size", "default_block_size", "tenant_id", "client_id"),
}


def redact(text: str) -> str:
    """Any text, such as a message or a command's argument, without the logins and options of its URLs."""
    text = _LOGIN.sub(r"\g<scheme>", text)
    text = _WEB_OPTIONS.sub(r"\g<place>", text)
    return _OPTIONS.sub("", text)


def public_name(location: Location) -> str:
    """The location for messages and reports."""
    place, _ = _split_options(os.fspath(location))
    return redact(place)


def absolute(location: Location) -> str:
    """A form of the location that means the same in any process, and that is safe to store or to send to one."""
    text = os.fspath(location)
    if _holds_credentials(text):
        raise InputError(
            f"The URL of {public_name(text)} holds credentials, or options that may be such, which would reach "
            "logs and the scheduler. Set them in the environment instead (for S3, AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY), or download the file."
        )
    return text if _URL.match(text) else os.path.abspath(os.path.expanduser(text))


def locate(location: Location) -> tuple[fs.FileSystem, str]:
    """The filesystem and the path within it. Each process takes credentials from its own environment."""
    text = absolute(location)
    if not _URL.match(text):
        return fs.LocalFileSystem(), text.replace(os.sep, "/")
    place, options = _split_options(text)
    try:
        filesystem, path = fs.FileSystem.from_uri(quote(place, safe="/:@%") + options)
    except (OSError, ImportError, ValueError, pa.ArrowException) as error:
        raise InputError(f"Cannot open {public_name(text)}: {redact(str(error))}") from error
    return filesystem, path.rstrip("/")


def listing(filesystem: fs.FileSystem, folder: str, recursive: bool = False) -> list[fs.FileInfo]:
    """What a folder holds. It is empty if the folder does not exist."""
    return filesystem.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=recursive))


def children(filesystem: fs.FileSystem, folder: str) -> list[fs.FileInfo]:
    """The files and folders directly in a folder. On GCS, Arrow shows folders only in the paths of their files."""
    if filesystem.type_name != "gcs":
        return listing(filesystem, folder)
    found = {}
    for entry in listing(filesystem, folder, recursive=True):
        name, _, below = entry.path[len(folder) :].strip("/").partition("/")
        found[name] = fs.FileInfo(f"{folder}/{name}", fs.FileType.Directory) if below else entry
    return list(found.values())


def _holds_credentials(text: str) -> bool:
    for url in _LOGIN.finditer(text):
        is_public = url["scheme"].lower() in _SCHEMES_WITH_PUBLIC_LOGIN or url["login"] == "anonymous"
        if ":" in url["login"] or not is_public:
            return True
    _, options = _split_options(text)
    settings = [unquote(option).partition("=") for option in options[1:].split("&") if option]
    if any(name not in _PUBLIC_OPTIONS or "@" in value or "?" in value for name, _, value in settings):
        return True
    return _WEB_OPTIONS.search(text) is not None


def _split_options(url: str) -> tuple[str, str]:
    """The place, and the options with their question mark."""
    options = _OPTIONS.search(url)
    cut = options.start() if options else len(url)
    return url[:cut], url[cut:]
