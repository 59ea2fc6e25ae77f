import pytest

from tests.differential.check import findings, random_case


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.system) for seed in range(8, 120))])
def test_engines_refitting_a_literal_loop_and_the_split_path_agree(seed):
    case = random_case(seed)
    different = {way: found for way, found in findings(case).items() if found.verdict == "DIFFERENT"}
    assert not different, case.description


def test_an_engine_that_is_off_by_a_little_is_found_out(monkeypatch):
    from daskboot.engines.driver import Driver

    def off(self, batch, predict=Driver.predict):
        predictions = predict(self, batch)
        predictions.values[:] *= 1 if self.engine is None else 1.03
        return predictions

    monkeypatch.setattr(Driver, "predict", off)
    case = next(case for case in map(random_case, range(200)) if "quakes; Ridge" in case.description)
    assert findings(case)["auto"].verdict == "DIFFERENT"
