"""Each type has a column of three rising values and a missing one, and is filtered by ways to write the second."""

import datetime as dt
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from daskboot.errors import InputError
from tests.data.helpers import read

BIG = 2**53
TENTHS = [0.05, 0.1, 0.3]
DECIMALS = [Decimal(str(value)) for value in TENTHS]
DAYS = [dt.datetime(2024, 1, day) for day in (1, 2, 3)]
HOURS = [dt.timedelta(hours=hours) for hours in (1, 2, 3)]
TIMES = [dt.time(hour) for hour in (1, 2, 3)]
UUIDS = [UUID(int=number) for number in (1, 2, 3)]
A_TENTH = [0.1, np.float64(0.1), Decimal("0.1")]
A_DAY = ["2024-01-02", dt.date(2024, 1, 2), np.datetime64("2024-01-02"), pd.Timestamp("2024-01-02")]

# The values, ways to write the second, and values of the wrong type.
ARROW = {
    **{f"{sign}int{bits}": ([0, 1, 2], [1, 1.0, Decimal(1)], ["1"]) for sign in ("", "u") for bits in (8, 16, 32)},
    "int64": ([BIG, BIG + 1, BIG + 2], [BIG + 1, Decimal(BIG + 1)], [DAYS[0]]),
    "uint64": ([2**63, 2**63 + 1, 2**63 + 2], [2**63 + 1], [b"1"]),
    **{kind: (np.array(TENTHS, kind), A_TENTH, ["0.1"]) for kind in ("float16", "float32", "float64")},
    **dict.fromkeys([pa.decimal32(5, 2), pa.decimal128(9, 2), pa.decimal256(50, 2)], (DECIMALS, A_TENTH, ["0.1"])),
    pa.decimal128(38, 0): ([BIG, BIG + 1, BIG + 2], [BIG + 1], ["1"]),
    **dict.fromkeys(["string", "large_string", "string_view"], (["a", "\u00e9", "\u00fc"], ["\u00e9", "e\u0301"], [1])),
    **dict.fromkeys(["binary", "large_binary", "binary_view", pa.binary(1)], ([b"a", b"b", b"c"], ["b", b"b"], [1])),
    pa.uuid(): ([each.bytes for each in UUIDS], [UUIDS[1], str(UUIDS[1])], ["b", 2]),
    **dict.fromkeys(["date32", "date64", "timestamp[s]", "timestamp[ns]"], (DAYS, A_DAY, [2024, "2024-01-02T00:00Z"])),
    pa.timestamp("ms", "+02:00"): (DAYS, ["2024-01-02T00:00Z", "2024-01-02T02:00"], ["noon"]),
    **dict.fromkeys(["time32[s]", "time64[us]"], (TIMES, [TIMES[1], "02:00:00"], [2, DAYS[0]])),
    **dict.fromkeys(["duration[s]", "duration[ns]"], (HOURS, [HOURS[1], "2h", np.timedelta64(2, "h")], [2, "2"])),
    pa.month_day_nano_interval(): ([(0, 29, 0), (1, 0, 0), (1, 0, 1000)], ["30 days"], [30]),
    pa.dictionary(pa.int8(), pa.float32()): (TENTHS, A_TENTH, ["0.1"]),
    pa.dictionary(pa.int8(), pa.binary()): ([b"a", b"b", b"c"], ["b"], [1]),
}
PANDAS = [
    *((kind, TENTHS, A_TENTH, ["0.1"]) for kind in ("float16", "float32", "Float32", "Sparse[float32]", object)),
    *((kind, [BIG, BIG + 1, BIG + 2], [BIG + 1], ["1"]) for kind in ("Int64", "UInt64", "category", object)),
    *((kind, ["a", "b", "c"], ["b", np.str_("b")], [1, b"b"]) for kind in ("string", "category", object)),
    (pd.CategoricalDtype(np.float32(TENTHS), ordered=True), np.float32(TENTHS), A_TENTH, ["0.1"]),
    (object, DECIMALS, A_TENTH, ["0.1"]),
    (object, [day.date() for day in DAYS], A_DAY, [1]),
    ("category", [day.date() for day in DAYS], A_DAY, [1]),
    (object, TIMES, [TIMES[1], "02:00"], [2]),
    (object, HOURS, [HOURS[1], "2h"], [2]),
    (object, UUIDS, [UUIDS[1], str(UUIDS[1])], [2]),
    ("period[D]", DAYS, [*A_DAY, pd.Period("2024-01-02")], [1]),
    ("interval", [pd.Interval(low, low + 1.0) for low in range(3)], [pd.Interval(1, 2)], ["(1, 2]", 1.5]),
]


def assert_filtered(table, seconds, wrong):
    def kept(operation, value):
        return read(table, "y", features=["y2"], filters=[("x", operation, value)]).y.tolist()

    for value in seconds:
        found = [kept("==", value), kept("!=", value), kept("<=", value), kept("not in", [value])]
        assert found == [[1], [0, 2], [0, 1], [0, 2, 3]], value
    for value in wrong:
        with pytest.raises(InputError, match="does not suit column 'x'"):
            kept("not in", [value])


@pytest.mark.parametrize("kind", ARROW, ids=str)
def test_a_value_is_cast_to_any_arrow_type_or_refused(tmp_path, kind):
    values, seconds, wrong = ARROW[kind]
    table = pa.table({"x": pa.array([*values, None], kind), "y": range(4), "y2": range(4)})
    assert_filtered(table, seconds, wrong)
    assert_filtered(table.to_pandas(types_mapper=pd.ArrowDtype), seconds[:1], wrong[:1])
    if kind != pa.month_day_nano_interval():
        pq.write_table(table, tmp_path / "t.parquet")
        assert_filtered(tmp_path / "t.parquet", seconds[:1], wrong[:1])


@pytest.mark.parametrize(("kind", "values", "seconds", "wrong"), PANDAS)
def test_a_value_is_cast_to_any_pandas_type_or_refused(kind, values, seconds, wrong):
    column = pd.Series([*values, np.nan if kind == "Sparse[float32]" else None], dtype=kind)
    assert_filtered(pd.DataFrame({"x": column, "y": range(4), "y2": range(4)}), seconds, wrong)


@pytest.mark.parametrize(
    ("column", "text", "rows"),
    [
        (np.int8([0, 1, 2]), "x not in [257, 0.5, 2]", [0, 1]),
        (np.uint8([0, 1, 2]), "x > -1 and x < 1.5", [0, 1]),
        (pd.array([0, 1, 2], "UInt8"), "x != -255 and x < 300", [0, 1, 2]),
        (np.int64([BIG, BIG + 1, 0]), f"x in [{BIG + 1}, {2**63 + 5}]", [1]),
        ([True, False, True], "x in [1] or x == true", [0, 2]),
        (np.float32([0, 1, 2]), "x == true", [1]),
        ([1, "a", "1"], "x in [1, 'a']", [0, 1]),
    ],
)
def test_a_value_that_a_column_cannot_hold_matches_no_other(column, text, rows):
    assert read(pd.DataFrame({"x": column, "y": range(3)}), "y", filters=text).y.tolist() == rows
