import gzip

import pandas as pd
import pytest

from daskboot.data.csv import pieces
from daskboot.data.open import open_source
from daskboot.data.sources import delimited
from daskboot.data.sources.joined import JoinedSource
from daskboot.errors import InputError
from tests.data.helpers import assert_holds, on_workers, opened, read, sales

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
        CLEAN.replace(",Lima,", ', "Lima",'),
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
    ("text", "note"),
    [
        (CLEAN.replace(",", ";"), "columns separated by semicolons"),
        (CLEAN.replace(",", "\t"), "columns separated by tabs"),
        (CLEAN.replace(",", "|"), "columns separated by bars"),
        (CLEAN.replace(",", ";").replace(".", ","), "columns separated by semicolons, decimal commas"),
        (CLEAN.replace("1.5", '"1,5"').replace("2.25", '"2,25"'), "decimal commas"),
        ("Sales, third quarter\n\n" + CLEAN, "header on line 3"),
        ("Sales, by price\n" + CLEAN.replace(",", ";"), "columns separated by semicolons, header on line 2"),
        ("sep=;\n" + CLEAN.replace(",", ";"), "columns separated by semicolons, header on line 2"),
        ("House,House,Sale,Sale\n" + CLEAN, "header on line 2"),
        (CLEAN.replace("price", "PRICE"), "price is the column PRICE"),
    ],
)
def test_a_file_with_one_reading_is_read_and_a_note_says_how(tmp_path, text, note):
    assert_clean(read_text(tmp_path, text))
    assert opened(tmp_path / "t.csv", "price").notes == [note]


def test_the_dialect_is_found_without_the_name_of_a_target(tmp_path):
    (tmp_path / "t.csv").write_text("Sales, third quarter\n\na;b;c\n1,5;2;3\n2,5;3,5;4\n")
    assert read(tmp_path / "t.csv", [1, 2]).X.to_dict("list") == {"a": [1.5, 2.5], "b": [2, 3.5], "c": [3, 4]}


def test_every_name_is_matched_in_any_case_in_the_test_file_too(tmp_path):
    sales().rename(columns=str.upper).to_csv(tmp_path / "a.csv", index=False)
    sales().rename(columns=str.title).to_parquet(tmp_path / "b.parquet")
    how = {"features": ["size", "rooms"], "filters": "not year < 2020", "groups": "city"}
    source = JoinedSource(opened(tmp_path / "a.csv", "price", **how), opened(tmp_path / "b.parquet", "price", **how))
    expected = sales().query("year >= 2020")
    assert source.read().X.ROOMS.tolist() == 2 * expected.rooms.tolist()
    assert source.column("city").tolist() == 2 * expected.city.tolist()


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ("NA,1 EU,2 APAC,3", {}, ["NA", "EU", "APAC"]),
        ("NA,1 EU,2 APAC,3", {"missing": "NA"}, ["-", "EU", "APAC"]),
        ("NA,1 EU,NA APAC,3", {}, ["-", "EU", "APAC"]),
        ("NA,1 YES,2 NO,3", {}, ["-", "YES", "NO"]),
        ("NA,1 Europe,2 ,3", {}, ["-", "Europe", "-"]),
        ("NA,1 null,NA ,3", {"text": "region"}, ["NA", "null", "-"]),
    ],
)
def test_na_is_a_region_among_codes_unless_the_file_marks_missing_numbers_so(tmp_path, rows, options, expected):
    text = "region,x,price\n" + "".join(f"{row},1\n" for row in rows.split())
    assert read_text(tmp_path, text, csv=options).X.region.fillna("-").tolist() == expected


@pytest.mark.parametrize("mark", ["-999", -999, -999.0, "-999.00"])
def test_a_number_marks_missing_values_however_it_is_spelled(tmp_path, mark):
    X = read_text(tmp_path, "a,b,price\n-999.0,-999,1\n-9.99e2,2,1\n0.5,3,1\n", csv={"missing": mark}).X
    assert X.isna().to_dict("list") == {"a": [True, True, False], "b": [True, False, False]}


def test_text_in_two_unicode_forms_is_one_level(tmp_path):
    data = read_text(tmp_path, "city,price\nMalm\u00f6,1\nMalmo\u0308,2\nLima,3\n", filters="city == 'Malmo\u0308'")
    assert data.X.city.tolist() == ["Malm\u00f6"] * 2


def test_a_no_break_space_in_a_text_is_a_space(tmp_path):
    data = read_text(tmp_path, "city,price\nNew\u00a0York,1\nNew York,2\nLima,3\n")
    assert data.X.city.tolist() == ["New York", "New York", "Lima"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("a;b\n1,5;2,5\n3,5;4,5\n", {"a": [1.5, 3.5], "b": [2.5, 4.5]}),
        ("a, m;b;c\n1,5;2;3\n3,5;4;5\n", {"a, m": [1.5, 3.5], "b": [2, 4], "c": [3, 5]}),
        ("tags,b\nx|y|z,1\nx|y|w,2\n", {"tags": ["x|y|z", "x|y|w"], "b": [1, 2]}),
        ("note\nx; y\nz\n", {"note": ["x; y", "z"]}),
        ('a,b\n"x, ""y""",1\nz,2\n', {"a": ['x, "y"', "z"], "b": [1, 2]}),
    ],
)
def test_a_separator_inside_the_values_is_not_taken_for_the_files(tmp_path, text, columns):
    (tmp_path / "t.csv").write_text(text)
    assert read(tmp_path / "t.csv", [1, 2]).X.to_dict("list") == columns


@pytest.mark.parametrize(
    ("text", "encoding", "options", "message"),
    [
        (CLEAN.replace("1.5", '"1,500"').replace("2.25", '"2,250"'), "utf-8", {"decimal": ","}, "--decimal ','"),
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
        ["$1.50", "€2.00"],
        ["5%", "7%"],
        ['"1,234"', "12"],
        ["981", "1.018"],
        ['"1,5"', "2.25"],
        ["(3)", "4"],
        ["0381", "381"],
        ["2024-01-31", "31/01/2024"],
        ["0", "1", "?"],
        ["2024-01-01", "unknown", "2024-01-03"],
        [f"{weight} kg" for weight in range(20)],
        ["01/02/2024", "03/04/2024"],
    ],
)
def test_numbers_and_dates_are_taken_for_text_only_on_request(tmp_path, values):
    text = "x,z,price\n" + "".join(f"{value},1,1\n" for value in values)
    with pytest.raises(InputError, match=r"Column 'x' .*--text 'x'"):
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
        ("x;prize\n1;2\n", {}, "Did you mean 'prize'"),
        ("x,Price,PRICE\n1,2,3\n", {}, "no column 'price'"),
        (CLEAN, ",", "must be a dict"),
        (CLEAN, {"missing": [None]}, "list of texts or numbers"),
        (CLEAN, {"encoding": 8}, "no encoding"),
        (CLEAN, {"sepp": ";"}, "Did you mean 'sep'"),
        (CLEAN, {"sep": ";;"}, "one ASCII character"),
        (CLEAN, {"skip_rows": -1}, "count of lines"),
        (CLEAN, {"encoding": "rot13"}, "no encoding"),
    ],
)
def test_a_bad_file_or_option_is_refused(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        read_text(tmp_path, text, csv=options)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(delimited, "MAX_SENT_BYTES", 0)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 900)


@pytest.mark.usefixtures("small_pieces")
def test_files_that_are_read_in_pieces_by_workers_give_the_same_table(tmp_path):
    frame = sales(80).assign(
        note=['say "hi"\n\nto, all', "x"] * 40,
        sold=pd.date_range("2024-01-01", periods=80, freq="5h").strftime("%d/%m/%Y"),  # Only the last tell the layout.
        late=[1] * 79 + [0.5],
        code=["007"] * 20 + [f"a{row}" for row in range(60)],
    )
    frame["rooms"] = frame.rooms.astype("Int64").mask(frame.index == 70)
    for key, part in enumerate([frame[:50], frame[50:].rename(columns=str.upper)]):
        (tmp_path / f"k={key}").mkdir()
        (tmp_path / f"k={key}" / "part.csv").write_text("Sales\n" + part.to_csv(sep=";", decimal=","))
    how = {"filters": "year > 2019", "csv": {"text": "code"}}
    whole = opened(tmp_path, "price", **how)
    stored = open_source(tmp_path, "price", run=on_workers, **how)
    assert whole.in_memory
    assert len(stored.table.pieces()) > 5
    assert stored.fingerprint(on_workers) == whole.fingerprint()
    assert stored.notes == whole.notes
    pd.testing.assert_frame_equal(stored.read(5, 60).X, whole.read(5, 60).X)
    assert whole.read().X.note.tolist() == frame.note[frame.year > 2019].tolist()


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([*range(400), "?"], r"also '\?' \(data row 401\)"),
        (["?"] * 600 + [*range(400)], r"also '\?'"),
        ([*range(400), sum(range(400))], "data row 400 of t.csv holds totals"),
        (["0381", *range(1000, 1400), "381"], "leading zeros"),
        (["0.5"] * 300 + ['"0,5"'] * 300, "not all spelled"),
        (["01/01/2024"] * 200 + ["01/02/2024"], "the day or the month first"),
    ],
)
def test_a_fault_in_any_piece_is_refused(tmp_path, values, message):
    (tmp_path / "t.csv").write_text("x,price\n" + "".join(f"{value},1\n" for value in values))
    for run in (map, on_workers):
        with pytest.raises(InputError, match=message):
            open_source(tmp_path / "t.csv", "price", run=run)


@pytest.mark.usefixtures("small_pieces")
def test_a_file_that_the_workers_cannot_reach_is_read_here(tmp_path, monkeypatch):
    sales().to_csv(tmp_path / "t.csv")

    def elsewhere(function, items):
        (tmp_path / "t.csv").rename(tmp_path / "hidden")
        results = on_workers(function, items)
        (tmp_path / "hidden").rename(tmp_path / "t.csv")
        return results

    source = open_source(tmp_path / "t.csv", "price", run=elsewhere)
    assert source.in_memory
    assert_holds(source.read(), sales())
