import pytest
from sklearn.linear_model import Ridge

from daskboot import Bootstrap
from daskboot.engines.driver import Driver
from daskboot.engines.refit import Refit
from tests.differential.check import FIRST_TUNED, Case, findings, random_case
from tests.differential.parameters import MODELS, difference, variants
from tests.helpers import friedman

SLOW_SEEDS = [*range(4, 60), *range(FIRST_TUNED, FIRST_TUNED + 20)]


@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.system) for seed in SLOW_SEEDS)])
def test_engines_refitting_a_literal_loop_and_the_split_path_agree(seed):
    case = random_case(seed)
    different = {way: found for way, found in findings(case).items() if found.verdict == "DIFFERENT"}
    assert not different, case.description


@pytest.mark.system
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_an_odd_value_of_any_parameter_gives_what_refitting_gives(model):
    different = [(settings, found) for settings in variants(model) if (found := difference(model, settings))]
    assert not different


@pytest.mark.parametrize(("factor", "verdict"), [(1, "same"), (1.001, "within chance"), (1.1, "DIFFERENT")])
def test_the_verdict_follows_how_far_an_engine_is_off(monkeypatch, factor, verdict):
    def off(self, batch, predict=Driver.fit_predict):
        predictions = predict(self, batch)
        predictions.values[:] *= 1 if type(self.engine) is Refit else factor
        return predictions

    monkeypatch.setattr(Driver, "fit_predict", off)
    options = {"random_state": 0, "loss": "squared_error", "resampling": Bootstrap()}
    case = Case("", Ridge(), *friedman(400), options)
    assert findings(case)["auto"].verdict == verdict
