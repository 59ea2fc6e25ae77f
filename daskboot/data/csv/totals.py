"""Recognising the row of totals that a spreadsheet has below its data."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from daskboot.data.csv.spelling import Cells

_LABEL = re.compile(r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|gesamt)\s*:?", re.IGNORECASE)
_FEWEST_TERMS = 6  # A sum of fewer values may turn up in the next row by chance.
_ROUNDING = 1e-4  # relative: a total may be shown with fewer decimals


class Totals(NamedTuple):
    row: pa.Table
    sign: str  # why it is no data


def find_totals(columns: dict[str, Cells]) -> Totals | None:
    if not (sign := _sign_of_totals(columns)):
        return None
    return Totals(pa.table({name: [column.cells[-1]] for name, column in columns.items()}), sign)


def _sign_of_totals(columns: dict[str, Cells]) -> str:
    """Why the last row is no data. Empty if nothing says so."""
    is_sum = {}
    for name, column in columns.items():
        cells = column.cells
        last = cells[-1].as_py() if len(cells) > 1 else None
        if last is None:
            continue
        if _LABEL.fullmatch(last.strip()) and pc.index(cells, last).as_py() == len(cells) - 1:
            return f"it says {last.strip()!r}"
        if numbers := column.number_spelling:
            is_sum[name] = _ends_in_sum(column.read(numbers).fill_null(0).to_numpy().astype(float, copy=False))
    summed = [name for name in is_sum if is_sum[name]]
    return f"its {summed[0]!r} is the sum of the rows above" if summed and 2 * len(summed) >= len(is_sum) else ""


def _ends_in_sum(values: np.ndarray) -> bool:
    terms = values[:-1]
    if values[-1] == 0 or not np.isfinite(values).all():
        return False
    return abs(terms.sum() / values[-1] - 1) < _ROUNDING and len(np.unique(terms)) >= _FEWEST_TERMS
