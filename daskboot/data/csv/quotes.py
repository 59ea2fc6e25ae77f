"""The quotes of CSV text. Arrow takes any quote at its word, so one that is never closed would swallow rows."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# An odd number of quotes after other text. They close a cell or are strays, so no cell is open after them.
_CLOSING = r'(?<=[^"\\\x{:02x}\r\n ])(?:"")*+"(?=[^"])'


def well_quoted(text: bytes, sep: str) -> bytes:
    """The same cells as RFC 4180 writes them. A quote that does not enclose a whole cell is part of the value."""
    if b'"' not in text or _is_well_quoted(text, sep):
        return text
    return re.sub(_quoted_cell(sep), _requoted, text)


def first_row_start(window: bytes, sep: str) -> int | None:
    """A place between two rows, in bytes that may begin inside a quoted cell. No cell may fill half of them."""
    start = window.find(b"\n") + 1
    middle = len(window) // 2
    if b'"' not in window[start:middle].replace(b'""', b""):
        return start or None
    if not (closing := re.compile(_CLOSING.format(ord(sep)).encode()).search(window, start, middle)):
        return None
    tokens = re.compile(_quoted_cell(sep) + rb"|\n").finditer(window, closing.end())
    return next((token.end() for token in tokens if token[0] == b"\n"), None)


def swallowed_rows(table: pa.Table, sep: str) -> str | None:
    """A cell whose lines would be whole rows, if it lies in a column where no cell of several lines is prose.

    Two stray quotes, such as ditto marks, make valid CSV of the rows between them.
    """
    n_separators = table.num_columns - 1
    for position, column in enumerate(table.columns if n_separators else ()):
        cells = column.filter(pc.match_substring(column, "\n"))
        spans = (sep * position + cell.as_py() + sep * (n_separators - position) for cell in cells)
        lines = (line for span in spans for line in span.splitlines() if line)
        if len(cells) and all(line.count(sep) == n_separators and (sep != "," or ", " not in line) for line in lines):
            return str(cells[0])
    return None


def _is_well_quoted(text: bytes, sep: str) -> bool:
    end = rf"\x{ord(sep):02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^ "{end}][^{end}]*)?)'
    offsets = pa.py_buffer(np.array([0, len(text)], np.int64))
    uncopied = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(text)])
    return bool(pc.match_substring_regex(uncopied, rf"^{cell}(?:[{end}]{cell})*$")[0].as_py())


def _quoted_cell(sep: str) -> bytes:
    """A pattern for a cell that starts with a quote. Spark escapes the quotes inside it, and others double them."""
    other = rf"[^\x{ord(sep):02x}\r\n]"  # what does not end a cell
    spaces = "" if sep == " " else " *+"
    enclosed = r'"(?P<escaped>(?:[^"\\]++|\\[\s\S])*+)"|"(?P<doubled>(?:[^"]++|"")*+)"'
    return rf'(?<!{other}){spaces}(?:(?:{enclosed}){spaces}(?!{other})|(?P<stray>"{other}*))'.encode()


def _requoted(cell: re.Match[bytes]) -> bytes:
    if cell["escaped"] is not None:
        return b'"' + cell["escaped"].replace(b'\\"', b'""') + b'"'
    if cell["doubled"] is not None:
        return b'"' + cell["doubled"] + b'"'
    return b'"' + cell["stray"].replace(b'"', b'""') + b'"'
