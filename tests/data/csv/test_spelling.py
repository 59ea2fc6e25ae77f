import pandas as pd
import pytest

from daskboot.errors import InputError
from tests.data.helpers import read


def table(tmp_path, sep=";", options=None, **columns):
    pd.DataFrame(columns).assign(y=1).to_csv(tmp_path / "t.csv", sep=sep, index=False)
    return read(tmp_path / "t.csv", "y", csv=options).X.to_dict("list")


@pytest.mark.parametrize("sep", ",;")
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,190.01", "-7.5"], [1190.01, -7.5]),
        (["1.190,01", "-7,5"], [1190.01, -7.5]),
        (["2,500,000", "1,250", "3"], [2_500_000, 1250, 3]),
        (["2.500.000", "1.250", "3"], [2_500_000, 1250, 3]),
        (["1 190,5", "2\u202f000"], [1190.5, 2000]),
        (["1'190.5", "12,34,567.25"], [1190.5, 1234567.25]),
        (["−3", "1e-2"], [-3, 0.01]),
        (["$1,190.01", "-$2.00", "$-3"], [1190.01, -2, -3]),
        (["1.190,01 €", "-2,00 €"], [1190.01, -2]),
        (["00501", "10001"], [501, 10001]),
        (["0.125", "1.250"], [0.125, 1.25]),
    ],
)
def test_numbers_with_one_reading_are_read(tmp_path, sep, cells, values):
    assert table(tmp_path, sep, x=cells) == {"x": values}


@pytest.mark.parametrize(("other", "value"), [("0,5", 1018), ("0.5", 1.018), ("1.000.000", 1018), ("1,000,000", 1.018)])
def test_another_column_shows_the_decimal_mark(tmp_path, other, value):
    assert table(tmp_path, x=["1.018"], other=[other])["x"] == [value]


@pytest.mark.parametrize(("cell", "sep"), [("1.018", ";"), ("1.018", "\t"), ("1,018", ";"), ("1,018", ",")])
def test_a_mark_that_nothing_settles_takes_an_option(tmp_path, cell, sep):
    with pytest.raises(InputError, match=rf"leaves open, such as '{cell}' \(data row 1\).*--decimal"):
        table(tmp_path, sep, x=[cell])
    for mark in ".,":
        assert table(tmp_path, sep, {"decimal": mark}, x=[cell]) == {"x": [1.018 if mark in cell else 1018]}


def test_three_decimals_between_commas_are_decimals(tmp_path):
    assert table(tmp_path, ",", x=["1.018", "25.500"]) == {"x": [1.018, 25.5]}


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-03-01 08:00:00 UTC", "2024-03-01 08:00:01.5 UTC"],
        ["2024-03-01 00:00:00.000 -0800", "2024-03-01 08:00:01.500 Z"],
        ["2024-03-01 09:00:00+01", "2024-03-01 08:00:01.5+00"],
        ["2024-03-01 09:00:00 +0100 UTC", "2024-03-01 08:00:01.5 +0000 UTC"],
    ],
)
def test_the_times_of_warehouses_are_read(tmp_path, cells):
    expected = pd.to_datetime(["2024-03-01 08:00:00.0Z", "2024-03-01 08:00:01.5Z"]).tolist()
    assert table(tmp_path, x=cells) == {"x": expected}


@pytest.mark.parametrize(
    "layout", ["%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S", "%B %d, %Y %H:%M", "%Y/%m/%d %H:%M"]
)
def test_dates_are_read_in_any_layout_with_one_reading(tmp_path, layout):
    times = pd.date_range("2024-04-01", periods=30, freq="1507min")
    assert table(tmp_path, x=times.strftime(layout)) == {"x": times.tolist()}


def test_durations_come_back_as_pandas_wrote_them(tmp_path):
    waits = pd.to_timedelta(["26h", "-1h", "1.5s"])
    assert table(tmp_path, x=waits) == {"x": waits.tolist()}


def test_an_order_among_dates_that_read_two_ways_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("day,x,y\n01/02/2024,1,1\n03/04/2023,2,1\n")
    with pytest.raises(InputError, match="the day or the month first"):
        read(tmp_path / "t.csv", "y", drop="day", filters="day < '2024-01-01'")


@pytest.mark.parametrize(
    ("text", "index"),
    [
        ('"x"\t"y"\n"Fiat"\t5\t1\n"Saab"\t6\t2\n', ["Fiat", "Saab"]),
        ('"x","y"\n"7",5,1\n"9",6,2\n', [7, 9]),
        ("x,y\n5,1,\n6,2,\n", [0, 1]),
    ],
)
def test_a_header_may_lack_the_row_names_or_the_last_separator(tmp_path, text, index):
    (tmp_path / "t.csv").write_text(text)
    data = read(tmp_path / "t.csv", "y")
    assert (data.index.tolist(), data.X.x.tolist(), data.y.tolist()) == (index, [5, 6], [1, 2])


def test_a_bare_decimal_comma_is_not_taken_for_row_names(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n5,1,5\n6,2,25\n")
    with pytest.raises(InputError, match="Expected 2 columns, got 3"):
        read(tmp_path / "t.csv", "y")
