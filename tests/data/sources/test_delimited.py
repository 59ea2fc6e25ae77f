import gzip

import pandas as pd
import pytest

from daskboot.errors import InputError
from tests.data.helpers import assert_holds, read, sales

CLEAN = "size,city,sold,price\n1.5,Malmö,2024-01-31,10\n2.25,Lima,2024-02-01,20\n,,2024-03-02,30\n"


def read_text(folder, text, name="t.csv", encoding="utf-8", **options):
    (folder / name).write_bytes(text.encode(encoding))
    return read(folder / name, "price", **options)


def assert_clean(data):
    assert list(data.X) == ["size", "city", "sold"]
    assert data.X["size"].fillna(0).tolist() == [1.5, 2.25, 0]
    assert data.X.city.fillna("gap").tolist() == ["Malmö", "Lima", "gap"]
    assert data.X.sold.tolist() == list(pd.to_datetime(["2024-01-31", "2024-02-01", "2024-03-02"]))
    assert data.y.tolist() == [10, 20, 30]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN + ",,,\n  \n",
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",,", "NA,NA,"),
        CLEAN.replace("2024-01-31", "31/01/2024")
        .replace("2024-02-01", "01/02/2024")
        .replace("2024-03-02", "02/03/2024"),
    ],
)
def test_harmless_variations_give_the_clean_table(tmp_path, text):
    assert_clean(read_text(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "encoding", "options", "message"),
    [
        (CLEAN.replace(",", ";"), "utf-8", {"sep": ";"}, "--sep ';'"),
        (CLEAN.replace(",", "\t"), "utf-8", {"sep": "\\t"}, r"--sep '\\t'"),
        (CLEAN.replace(",", ";").replace(".", ","), "utf-8", {"sep": ";", "decimal": ","}, "--sep ';'"),
        (CLEAN.replace("1.5", '"1,5"').replace("2.25", '"2,25"'), "utf-8", {"decimal": ","}, "--decimal ','"),
        ("Sales\n\n" + CLEAN, "utf-8", {"skip_rows": 2}, "--skip-rows 2"),
        ("Sales,,,\n" + CLEAN, "utf-8", {"skip_rows": 1}, "--skip-rows 1"),
        (CLEAN, "cp1252", {"encoding": "cp1252"}, "--encoding"),
        (CLEAN, "utf-16", {"encoding": "utf-16"}, "--encoding"),
        (CLEAN.replace("\n,", "\n?,"), "utf-8", {"missing": "?"}, r"data row 3.*--missing '\?'"),
    ],
)
def test_other_variations_are_refused_with_the_option_that_reads_them(tmp_path, text, encoding, options, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text, encoding=encoding)
    assert_clean(read_text(tmp_path, text, encoding=encoding, csv=options))


@pytest.mark.parametrize(
    "values",
    [
        ["$1.50", "$2.00"],
        ["5%", "7%"],
        ['"1,234.5"', "12.5"],
        ["−3", "4"],
        ["0", "1", "?"],
        ["01/02/2024", "03/04/2024"],
    ],
)
def test_numbers_and_dates_are_taken_for_text_only_on_request(tmp_path, values):
    text = "x,z,price\n" + "".join(f"{value},1,1\n" for value in values)
    with pytest.raises(InputError, match=r"Column 'x' has .*--text 'x'"):
        read_text(tmp_path, text)
    assert read_text(tmp_path, text, csv={"text": ["x"]}).X.x.tolist() == [each.strip('"') for each in values]
    assert list(read_text(tmp_path, text, drop="x").X) == ["z"]


@pytest.mark.parametrize(
    "stamp", ["2024-01-02 03:04:05", "2024-01-02T03:04", "2024-01-02 03:04:05.123456789", "2024-01-02T03:04:05+02:00"]
)
def test_iso_times_are_read_in_any_precision(tmp_path, stamp):
    assert read_text(tmp_path, f"at,price\n{stamp},1\n").X["at"][0] == pd.Timestamp(stamp)


@pytest.mark.parametrize(
    "codes",
    [["A/5 21171", "113803", "373450", "PC 17599", "STON 31", "330877", "C.A. 2", "17463", "349909"], ["0", "1", "2+"]],
)
def test_codes_of_which_some_are_digits_are_text(tmp_path, codes):
    assert read_text(tmp_path, "x,price\n" + "".join(f"{code},1\n" for code in codes)).X.x.tolist() == codes


def test_a_written_index_names_the_rows_and_tabs_and_gzip_follow_from_the_name(tmp_path):
    frame = sales().set_axis(range(200, 140, -1))
    (tmp_path / "t.tsv.gz").write_bytes(gzip.compress(frame.to_csv(sep="\t").encode()))
    assert_holds(read(tmp_path / "t.tsv.gz", "price"), frame)


def test_several_files_read_as_one(tmp_path):
    for key, row in enumerate(["007,1,2024-01-02T03:04:05.000Z,1", "a7,0.5,9999-12-31T00:00:00.000Z,2"]):
        (tmp_path / f"k={key}").mkdir()
        (tmp_path / f"k={key}" / "part.csv").write_text(f"code,x,seen,price\n{row}\n")
    X = read(tmp_path, "price").X
    assert X.drop(columns="seen").to_dict("list") == {"code": ["007", "a7"], "x": [1, 0.5], "k": [0, 1]}
    assert X.seen.dt.year.tolist() == [2024, 9999]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, r"Cannot read .*t\.csv"),
        ("x,price\n", {}, "no rows"),
        ("x,price\n1,2\n1,2\n3,4,5\n", {}, "Expected 2 columns, got 3"),
        ("x,x,price\n1,2,3\n", {}, "2 columns are named 'x'"),
        ("x,Price\n1,2\n", {}, "Did you mean 'Price'"),
        (CLEAN, {"sepp": ";"}, "Did you mean 'sep'"),
        (CLEAN, {"sep": ";;"}, "one ASCII character"),
        (CLEAN, {"skip_rows": -1}, "count of lines"),
        (CLEAN, {"encoding": "rot13"}, "no encoding"),
    ],
)
def test_a_bad_file_or_option_is_refused(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text, csv=options)
