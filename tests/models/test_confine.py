import warnings

from sklearn.utils.parallel import Parallel, delayed

from daskboot.models.confine import capture_warnings


def test_filters_that_another_thread_has_emptied_cause_no_warning_and_hide_none():
    with capture_warnings() as captured:
        warnings.resetwarnings()
        Parallel()([delayed(warnings.warn)("the model's own")])
    assert [each.text for each in captured] == ["UserWarning: the model's own"]
