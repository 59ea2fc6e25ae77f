import pytest

from daskboot.report import words


@pytest.mark.parametrize(
    ("value", "scale", "text"),
    [
        (3304.4, None, "3,304"),
        (0.012345, None, "0.01235"),
        (62.4, 3000, "62"),
        (-1e-9, 1, "0.000"),
        (2.5e-9, None, "2.500e-09"),
        (1_386_350_571, None, "1.386B"),
        (2_100_000, 2.5e8, "2.1M"),
        (1_700_000_003, 300, "1,700,000,003.0"),
        (0, None, "0"),
        (None, 1, "–"),
        (float("nan"), 1, "–"),
    ],
)
def test_a_figure_shows_four_digits_of_its_scale(value, scale, text):
    assert words.number(value, scale) == text


@pytest.mark.parametrize(
    ("share", "text"), [(0, "0%"), (1e-5, "<0.1%"), (0.004, "0.4%"), (0.5, "50%"), (0.996, "99.6%"), (1, "100%")]
)
def test_a_share_reads_as_none_only_if_it_is(share, text):
    assert words.percent(share) == text


@pytest.mark.parametrize(("most", "text"), [(10, "abcdefghij"), (5, "ab…ij"), (6, "abc…ij")])
def test_a_shortened_name_keeps_both_ends(most, text):
    assert words.shortened("abcdefghij", most) == text
