import csv
import io
import random

import pytest

from daskboot.data.csv import pieces
from daskboot.errors import InputError
from tests.data.helpers import read


def remarks(tmp_path, written, sep=","):
    """The remarks that are read from 60 rows, of which some have theirs written in a given way."""
    rows = [sep.join([str(row), written.get(row, "fine"), str(row % 7)]) for row in range(60)]
    (tmp_path / "t.csv").write_text("\n".join([sep.join(["row", "remark", "y"]), *rows]))
    X = read(tmp_path / "t.csv", "y").X
    assert X.row.tolist() == list(range(60))
    return {row: text for row, text in enumerate(X.remark) if text != "fine"}


@pytest.mark.parametrize("sep", ",;\t|")
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('"never closed', '"never closed'),
        ('a 12" record', 'a 12" record'),
        ('"Big" Joe', '"Big" Joe'),
        ('"a "so" b"', '"a "so" b"'),
        (r'"a 12\""', 'a 12"'),
        (r'"say \"no\" twice"', 'say "no" twice'),
        ('"C:\\temp\\"', "C:\\temp\\"),
        (' "padded" ', "padded"),
        ('"two\nlines"', "two\nlines"),
        (' "' + "long " * 40_000 + 'cell"', "long " * 40_000 + "cell"),
    ],
    ids=lambda text: text[:16],
)
def test_no_quote_costs_a_row(tmp_path, sep, written, meant):
    proper = {45: f'"a{sep} ""b"""'}
    assert remarks(tmp_path, {9: written, 30: written, **proper}, sep) == {9: meant, 30: meant, 45: f'a{sep} "b"'}


@pytest.mark.parametrize("sep", ",\t")
@pytest.mark.parametrize("written", [{9: '"opens', 30: 'closes"'}, {9: '"', 10: '"'}])
def test_two_quotes_around_whole_rows_are_refused(tmp_path, written, sep):
    with pytest.raises(InputError, match="two quotes enclose what may be several rows"):
        remarks(tmp_path, written, sep)


def test_prose_of_several_lines_is_one_value(tmp_path):
    (tmp_path / "t.csv").write_text('y,address\n1,"Main Street\nSalem, Oregon"\n2,none\n')
    assert read(tmp_path / "t.csv", "y").X.address.tolist() == ["Main Street\nSalem, Oregon", "none"]


@pytest.mark.parametrize("seed", range(12))
def test_a_file_is_cut_only_between_its_rows(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 211)
    monkeypatch.setattr(pieces, "_WINDOW_BYTES", 200)
    rng = random.Random(seed)
    special = rng.choice([0.03, 0.9])
    texts = ["".join(rng.choices(['"', "\n", ",", "ab", "\r\n"], k=6)) + "z" for _ in range(150)]
    texts = [text + rng.choice(["", "\n", ","]) if rng.random() < special else "plain" for text in ["a\nb", *texts]]
    written = io.StringIO()
    csv.writer(written).writerows([("y", "text"), *enumerate(texts)])
    (tmp_path / "t.csv").write_bytes(written.getvalue().encode())
    monkeypatch.setattr(pieces, "_swallowed_rows", lambda table, sep: None)  # Some of these texts look like rows.
    assert read(tmp_path / "t.csv", "y").X.text.tolist() == [text.strip() for text in texts]
