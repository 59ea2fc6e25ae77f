import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_info, threadpool_limits

from daskboot import bias_variance
from daskboot.models.confine import capture_warnings, has_company
from tests.helpers import Mean, friedman


def test_filters_that_another_thread_has_emptied_cause_no_warning_and_hide_none():
    with capture_warnings() as captured:
        warnings.resetwarnings()
        Parallel()([delayed(warnings.warn)("the model's own")])
    assert [each.text for each in captured] == ["UserWarning: the model's own"]


def test_another_threads_filters_work_during_a_call_and_its_new_ones_last(one_core):
    def meanwhile():
        with pytest.raises(DeprecationWarning):
            warnings.warn("theirs", DeprecationWarning, stacklevel=1)
        warnings.filterwarnings("ignore", "added meanwhile")

    class Grumbler(Mean):
        def fit(self, X, y):
            warnings.warn("ours", DeprecationWarning, stacklevel=1)
            other.submit(meanwhile).result()
            return super().fit(X, y)

    with ThreadPoolExecutor(1) as other, warnings.catch_warnings(record=True) as said:
        other.submit(int).result()
        warnings.simplefilter("error", DeprecationWarning)
        warnings.filterwarnings("always", r"ours \[")
        before = (list(warnings.filters), warnings.showwarning)
        bias_variance(Grumbler(), *friedman(), n_resamples=3)
        assert warnings.filters[0][1].pattern == "added meanwhile"
        assert (warnings.filters[1:], warnings.showwarning) == before
    assert [str(each.message) for each in said] == ["ours [3 times in 3 resamples]"]


def test_another_threads_filters_work_while_an_engine_is_set_up_and_tried(one_core, monkeypatch):
    def is_raised():
        try:
            warnings.warn("theirs", FutureWarning, stacklevel=1)
        except FutureWarning:
            return True
        return False

    def fit(self, *arguments, own_fit=StandardScaler.fit, **keywords):
        seen.append(other.submit(is_raised).result())
        return own_fit(self, *arguments, **keywords)

    seen = []
    monkeypatch.setattr(StandardScaler, "fit", fit)
    with ThreadPoolExecutor(1) as other, warnings.catch_warnings():
        warnings.filterwarnings("error", "theirs")
        result = bias_variance(make_pipeline(StandardScaler(), Ridge()), *friedman(), n_resamples=2, engine="linear")
    assert (result.engine, set(seen)) == ("linear", {True})


def test_a_fit_that_an_interrupt_leaves_behind_holds_no_limit(one_core, monkeypatch):
    def interrupt(*_):
        if is_fitting.is_set():
            raise KeyboardInterrupt

    class Stuck(Mean):
        def fit(self, X, y):
            is_fitting.set()
            may_end.wait(60)
            return super().fit(X, y)

    is_fitting, may_end = threading.Event(), threading.Event()
    monkeypatch.setattr("daskboot.execution.threads.Threads.check", interrupt)
    monkeypatch.setattr("daskboot.execution.threads.CLOSING_SECONDS", 0)
    with threadpool_limits(2):
        with pytest.raises(KeyboardInterrupt):
            bias_variance(Stuck(), *friedman())
        assert {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"} == {2}
        may_end.set()


def test_a_progress_bars_thread_is_no_company_and_a_thread_of_the_users_is(monkeypatch):
    from rich.live import Live

    known = set(threading.enumerate())
    enumerate_all = threading.enumerate
    monkeypatch.setattr(threading, "enumerate", lambda: set(enumerate_all()) - known)
    with Live():
        assert threading.enumerate()
        assert not has_company()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(int).result()
            assert has_company()
