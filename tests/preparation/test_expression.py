import contextlib
import math
import random

import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR
from xgboost import XGBRegressor

from daskboot.errors import InputError
from daskboot.preparation.expression import parse_model, parse_values

EXAMPLES = {
    "Ridge": Ridge(),
    " sklearn.linear_model.Ridge(3e-1, tol=+1) ": Ridge(0.3, tol=1),
    "MLPRegressor(hidden_layer_sizes=(8, 4), shuffle=False)": MLPRegressor(hidden_layer_sizes=(8, 4), shuffle=False),
    "make_pipeline(StandardScaler(), SVR(C=10, max_iter=-1))": make_pipeline(StandardScaler(), SVR(C=10)),
    "make_column_transformer((OneHotEncoder(), ['a']))": make_column_transformer((OneHotEncoder(), ["a"])),
    "xgb.XGBRegressor(max_depth=2)": XGBRegressor(max_depth=2),
    "LGBMClassifier(class_weight={0: 1, 1: 5})": LGBMClassifier(class_weight={0: 1, 1: 5}),
}


@pytest.mark.parametrize("text", EXAMPLES)
def test_an_expression_gives_what_python_gives(text):
    assert repr(parse_model(text)) == repr(EXAMPLES[text])


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("2,4,None", [2, 4, None]),
        ("1e-3, -1, inf,", [0.001, -1, math.inf]),
        ("sqrt,'k-means++',true", ["sqrt", "k-means++", True]),
        ("(32,),(32,32)", [(32,), (32, 32)]),
        ("(32,32)", [(32, 32)]),
        ("[2, 4]", [2, 4]),
    ],
)
def test_values_keep_their_types(text, values):
    assert repr(parse_values(text)) == repr(values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Rigde()", "Did you mean 'Ridge'"),
        ("Ridge(alhpa=1)", "Did you mean 'alpha'"),
        ("Ridge(alpha=1, alpha=2)", "once"),
        ("Ridge(1, 2, 3)", "Cannot make Ridge"),
        ("SVR(kernel=rbf)", "Write 'rbf' for text"),
        ("Ridge(", "Cannot read"),
        ("Ridge(alpha=9**9**9)", r"Cannot use '9\*\*9\*\*9'"),
        ("Ridge().fit()", "Cannot use"),
        ("Ridge(**{'alpha': 1})", "by its name"),
        ("Ridge(alpha=lambda: 1)", "Cannot use"),
        ("export_graphviz(1)", "no estimator"),
        ("Ridge(" * 2_000, "longer than"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_expression_is_refused_with_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_model(text)


@pytest.mark.parametrize("form", ["open({!r}, 'w')", "Ridge(open({!r}, 'w'))", "sklearn.os.mkdir({!r})"])
def test_nothing_but_estimators_is_called(tmp_path, form):
    for parse in (parse_model, parse_values):
        with pytest.raises(InputError):
            parse(form.format(str(tmp_path / "made")))
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_any_text_gives_a_result_or_a_refusal():
    rng, parsed = random.Random(0), 0
    pieces = [*"()[]{},.=-*:'\"\\\0\n#é\ud800 19", "**", "None", "Ridge()", "Pipeline(", "sklearn.", ".a", "1j"]
    pieces += ["f'{1}'", "b''", "...", "lambda:", "not ", "[0]", "1 if 1 else ", "make_union(", "{[]:1}", "inf"]
    for _ in range(3_000):
        text = rng.choice([*EXAMPLES, "2,4,None"])
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(text) + 1)
            piece = rng.choice(pieces) * rng.choice([1] * 12 + [190, 4_500])
            text = text[:at] + piece + text[at + rng.choice([0, 0, 1, 5]) :]
        with contextlib.suppress(InputError):
            rng.choice([parse_model, parse_values])(text)
            parsed += 1
    assert parsed > 50
