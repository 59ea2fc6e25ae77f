import datetime
import random

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from daskboot.data.filters.conditions import from_tuples
from daskboot.data.filters.text import parse_filter
from daskboot.errors import InputError
from tests.data.helpers import read, write_parts

FRAME = pd.DataFrame(
    {
        "n": pd.array([1, 2, None, 4, 5, 2], "Int64"),
        "x": [0.5, np.nan, -1.5, np.inf, 2.0, 1e3],
        "city": ["a", "b", None, "it's", "a", "c"],
        "kind": pd.Categorical(["u", None, "v", "u", "w", "v"]),
        "sold on": pd.to_datetime(["2020-01-01", "2021-06-01", None, "2019-01-01", "2022-01-01", "2020-01-01"]),
        "ok": [True, False, True, False, True, False],
        "y": range(6),
    }
)
CHECKS = [
    *("n >= 2", "n = 2", "n <> 2", "n < 4.5", "x > -1e0", "x <= .5", "x is null", "n IS NOT NULL", "ok = true"),
    *("city == 'it''s'", "city < 'b'", "city != 'a'", "kind = 'u'", "kind > 'u'", "\"sold on\" >= '2020-01-01'"),
]


def sentence(rng, depth=0):
    if depth > 2 or rng.random() < 0.3:
        return rng.choice(CHECKS)
    form = rng.choice(["{} and {}", "{} OR {}", "not {}", "({})", "not ({} or {})"])
    return form.format(sentence(rng, depth + 1), sentence(rng, depth + 1))


def test_random_conditions_keep_the_rows_that_sql_keeps():
    rng, table = random.Random(0), duckdb.from_arrow(pa.table(FRAME))
    for _ in range(120):
        text = sentence(rng)
        assert parse_filter(text).rows(FRAME).tolist() == table.filter(text).df().y.tolist(), text


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("city in ['a', \"c\",]", [0, 4, 5]),
        ("city not in ('a', 'b')", [2, 3, 5]),
        ("kind in ['w', null]", [1, 4]),
        ("n in []", []),
        ("x is finite", [0, 2, 4, 5]),
        ("`sold on` in ['2020-01-01']", [0, 5]),
    ],
)
def test_lists_and_finiteness_are_tested(text, rows):
    assert parse_filter(text).rows(FRAME).tolist() == rows


def test_ordered_categories_and_zoned_times_compare_in_their_own_terms():
    size = pd.Categorical(["S", "L", "M"], ["S", "M", "L"], ordered=True)
    frame = pd.DataFrame({"size": size, "at": pd.date_range("2024-01-01", periods=3, freq="h", tz="Asia/Tokyo")})
    assert parse_filter("size >= 'M'").rows(frame).tolist() == [1, 2]
    assert parse_filter("at < '2024-01-01 01:00'").rows(frame).tolist() == [0]
    assert parse_filter("at = '2023-12-31T17:00Z'").rows(frame).tolist() == [2]


@pytest.mark.parametrize(
    "filters",
    [
        [("n", ">", 1), ("x", "<", 5)],
        [[("city", "=", "a")], [("n", "in", {2, 4}), ("ok", "==", False)]],
        [("city", "not in", ["a"])],
        [("sold on", ">", datetime.datetime(2020, 1, 1))],
    ],
)
def test_tuples_keep_the_rows_that_pyarrow_keeps_on_every_kind_of_table(tmp_path, filters):
    expected = pq.read_table(write_parts(tmp_path / "p", FRAME), filters=filters)["y"].to_pylist()
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    for table in (FRAME, pa.table(FRAME), tmp_path / "p", tmp_path / "t.csv"):
        data = read(table, "y", features=["ok"], filters=filters)
        assert data.y.tolist() == data.index.tolist() == expected


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ("n >", "at '>': expected comparisons"),
        ("city == a", "in quotes"),
        ("sold on > 3", "backticks"),
        ("n > 1 & x > 1", "'and' or 'or'"),
        ("__import__('os').getpid()", "Cannot read the filter"),
        ("n == null", "is null"),
        ("N > 1", "Did you mean 'n'"),
        ("n == '2'", "does not suit column 'n'"),
        ("kind == 2", "does not suit column 'kind'"),
        ("`sold on` > '01/02/2020'", "does not suit column 'sold on'"),
        ("city == 'A'", "No row passes"),
        ("not " * 100 + "n > 1", "nested"),
        ("(" * 5_000, "Cannot read the filter"),
        ("1 < n < 3", "expected a column"),
        ("n is 3", "'null' or 'finite'"),
        ("n" * 200_000, "longer"),
        ([("n", "~", 1)], "Cannot use"),
        (3, "Cannot use"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_filter_is_refused_with_its_cause(filters, message):
    with pytest.raises(InputError, match=message):
        read(FRAME, "y", filters=filters)


def test_any_text_gives_rows_or_a_refusal():
    rng, passed = random.Random(1), 0
    pieces = [*"()[],'\"`=<>-.\\\0é\ud800", "not", "in", "is", "finite", "null", "9" * 39, "1e999", "'9999-99'", "''"]
    pieces += ["in [1, 'a']", "'0001-01-01'", "n", "kind", "`sold on`", "ok", "true", "٣"]
    for _ in range(3_000):
        words = sentence(rng, depth=2).split()
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(words))
            words[at : at + rng.randint(0, 1)] = [rng.choice(pieces) * rng.choice([1, 1, 1, 1, 300])]
        try:
            passed += set(parse_filter(" ".join(words)).rows(FRAME)) <= set(range(6))
        except InputError:
            continue
    assert passed > 100


def test_any_tuples_give_rows_or_a_refusal():
    rng, passed = random.Random(2), 0
    values = [1, 10**400, -0.5, "a", None, np.nan, b"x", 1j, [1, "a"], [[1]], [None], {}, (), datetime.date.min, pd.NaT]
    values += [[10**400], np.arange(2), np.array(1), datetime.timedelta(1), True]
    for _ in range(1_500):
        triple = (rng.choice(list(FRAME)), rng.choice(["<", "==", "in", "not in", ""]), rng.choice(values))
        try:
            condition = from_tuples(rng.choice([[triple], [[triple]], [triple, [triple]], [[]], [triple[:2]]]))
            passed += set(condition.rows(FRAME)) <= set(range(6))
        except InputError:
            continue
    assert passed > 30
