"""No secret among a model's parameters reaches a description, page, error, warning or checkpoint."""

import json
import traceback
import warnings
from dataclasses import dataclass
from functools import partial

import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from daskboot import FitError, bias_variance, compare, sweep
from daskboot.api.running import CommandLine
from daskboot.models.description import describe
from daskboot.models.identity import plain_parameters
from daskboot.plan import Origin
from tests.helpers import Mean, friedman

X, y = friedman(20)
KEY = "made-up-0123"


class Hosted(Mean):
    def __init__(self, api_key=None, options=None, fails=False):
        self.api_key, self.options, self.fails = api_key, options, fails

    def fit(self, X, y):
        if self.fails:
            raise PermissionError(f"{self.api_key} was refused")
        if self.api_key:
            warnings.warn(f"{self.api_key} expires soon", stacklevel=1)
        return super().fit(X, y)


@dataclass
class Client:
    login: str


@pytest.mark.parametrize(
    "options",
    [
        {"token": KEY},
        {"headers": {"Authorization": f"Bearer {KEY}"}},
        [("X-Api-Key", KEY)],
        {"accountKey": KEY.encode()},
        f"https://store.invalid/weights?sv=1&s={KEY}",
        f"postgresql://me:{KEY}@db.invalid/x",
        f"Server=db;Password={KEY};",
        f"Basic {KEY}",
        Client(KEY),
        partial(print, password=KEY),
        Hosted(KEY),
    ],
)
def test_a_secret_at_any_depth_stays_out_of_descriptions(options):
    model = make_pipeline(Hosted(options=options))
    assert KEY not in describe(model) + json.dumps(plain_parameters(model))


@pytest.mark.parametrize(
    "key",
    [
        "sk-proj-" + "madeup" * 4,
        "hf_" + "MadeUp" * 5,
        "0a1b" * 8,
        "ma4de/up7x+" * 3,
        "-".join("0" * n for n in (8, 4, 4, 4, 12)),
    ],
)
def test_a_key_under_an_innocent_name_is_known_by_its_form(key):
    model = Hosted(options={"login": key})
    assert key not in describe(model) + json.dumps(plain_parameters(model))


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "sk-learn-default-settings",
        "/data/0a1b2c3d4e5f/weights",
        "ASIA",
        "basic salaries",
    ],
)
def test_long_names_and_paths_are_shown(name):
    assert name in describe(Hosted(options=name))


def test_what_only_sounds_like_a_secret_is_shown():
    assert "token_pattern='a+'" in describe(CountVectorizer(token_pattern="a+"))
    assert "{'pass': 2}" in describe(LogisticRegression(class_weight={"pass": 2}))


def test_the_users_own_names_are_never_taken_for_secrets():
    names = ["Basic baseline", "hf_" + "Tuned" * 4, "sort key=price", "s3://me@bucket", "bearer bonds_model"]
    table = pd.DataFrame({"a": X[:, 0], "basic salaries": ["low", "high"] * 10, "y": y})
    result = compare(dict.fromkeys(names, "ridge"), table, "y", n_resamples=2)
    assert result.names == names
    assert "basic salaries" in str(result.to_dict()["added"])
    command = "daskboot run t.csv --target 'basic salaries' --filter key=a1234"
    recorded = bias_variance(Mean(), X, y, n_resamples=2, _command_line=CommandLine(Origin(command, {})))
    assert recorded.to_dict()["command"] == command


@pytest.mark.filterwarnings("ignore:.*expires soon")
def test_a_name_that_spells_out_a_models_secret_loses_it():
    text = f"Hosted(api_key={KEY!r})"  # So the command line names its models.
    assert compare({text: Hosted(KEY), "mean": Mean()}, X, y, n_resamples=2).names == [
        "Hosted(api_key='***') #1",
        "mean",
    ]


def test_a_swept_secret_and_a_warning_with_it_stay_out_of_all_that_is_written(tmp_path):
    with pytest.warns(UserWarning, match=r"\*\*\* expires soon"):
        result = sweep(
            Hosted(), X, y, param_name="api_key", param_range=[KEY, KEY + "4"], n_resamples=2, checkpoint=tmp_path
        )
    assert KEY not in str(result) + json.dumps(result.to_dict())
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize("model", [Hosted(KEY, fails=True), lambda: Hosted(KEY, fails=True)])
def test_an_error_and_its_causes_lose_the_secret(model):
    with pytest.raises(FitError, match=r"\*\*\* was refused") as caught:
        bias_variance(model, X, y)
    assert KEY not in "".join(traceback.format_exception(caught.value))


@pytest.mark.filterwarnings("ignore:.*expires soon")
def test_the_recorded_command_loses_the_secret():
    command_line = CommandLine(Origin(f"daskboot sweep --values {KEY}", {}))
    recorded = bias_variance(Hosted(KEY), X, y, n_resamples=2, _command_line=command_line)
    assert recorded.to_dict()["command"] == "daskboot sweep --values ***"
