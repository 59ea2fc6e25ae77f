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
        (0, None, "0"),
        (None, 1, "–"),
        (float("nan"), 1, "–"),
    ],
)
def test_a_figure_shows_four_digits_of_its_scale(value, scale, text):
    assert words.number(value, scale) == text


@pytest.mark.parametrize(
    ("bias", "variance", "lead"),
    [
        (7, 3, "Bias² dominates, at 70% of the error."),
        (0.04, 9.96, "Variance dominates, at 99.6% of the error."),
        (-1, 11, "Variance dominates, at 100% of the error."),
        (5.5, 4.5, "Neither term dominates: Bias² is 55% of the error and Variance 45%."),
        (0, 0, "The model made no error on the rows that it predicted."),
    ],
)
def test_the_finding_names_the_larger_term(bias, variance, lead):
    figures = {"bias_squared": bias, "error": bias + variance, "corrected": {"variance": variance}}
    assert words.finding(figures)[0] == lead


def test_the_verdict_names_only_the_values_that_the_best_does_not_clearly_beat():
    table = [{"name": name, "error": error} for name, error in ((None, 3), (1, 1), (True, 2), ([2, 2], 1.5))]
    gaps = [(None, 1, True), (None, True, False), (1, True, False), (1, [2, 2], False)]
    differences = [dict(zip(("first", "second", "significant"), gap, strict=True)) for gap in gaps]
    run = {"kind": "sweep", "parameter": "k", "table": table, "differences": differences}
    assert words.verdict(run) == (
        "k=1 has the lowest error, but the gap to k=(2, 2) and True is within its uncertainty."
    )


@pytest.mark.parametrize(("errors", "at_an_end"), [((3, 2, 1), True), ((1, 2, 3), False)])
def test_a_sweep_says_when_its_best_value_is_at_an_end_of_the_range(errors, at_an_end):
    table = [
        {"name": name, "error": error, "bias_squared": error, "corrected": {"variance": 0}}
        for name, error in zip((4, 2, 8), errors, strict=True)
    ]
    run = {"kind": "sweep", "parameter": "k", "n_resamples": 9, "table": table, "differences": []}
    assert ("one beyond it" in words.conclusion(run)[1]) == at_an_end


@pytest.mark.parametrize(("most", "text"), [(10, "abcdefghij"), (5, "ab…ij"), (6, "abc…ij")])
def test_a_shortened_name_keeps_both_ends(most, text):
    assert words.shortened("abcdefghij", most) == text


def test_engines_that_differ_name_their_models():
    table = [{"name": name, "engine": "refit", "engine_reason": why} for name, why in ["aX", "bY", "cX"]]
    assert words.engines({"kind": "compare", "table": table}) == ["refit, for a and c. X", "refit, for b. Y"]
    assert words.engines({"kind": "compare", "table": table[::2]}) == ["refit. X"]
