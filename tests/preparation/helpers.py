from daskboot.api.options import Options
from daskboot.api.preparing import prepared_study
from daskboot.api.study import Entry, Study


def build_model(model, source, task=None, test=None, **options):
    """The model that a verb would fit, and the notes on it."""
    study = prepared_study(Study("compare", [Entry("model", model)]), source, test, Options(**options), map, task)
    return study.models[0], list(study.notes)
