"""mlxtend: its selectors copy their estimator when they are made, and take a `cv` of 0 or None for no folds."""

from daskboot.models.adapters.base import Adapter, InnerFolds
from daskboot.models.adapters.scikit_learn import classifies
from daskboot.models.classes import descends_from
from daskboot.models.estimator import Estimator

_SELECTORS = ("SequentialFeatureSelector", "ExhaustiveFeatureSelector")


class Mlxtend(Adapter):
    def contents(self, part: Estimator) -> list[object]:
        contents = super().contents(part)
        if descends_from(part, "mlxtend", *_SELECTORS) and part.est_ is not part.estimator:
            return [*contents, part.est_]
        return contents

    def unset_seed(self, part: Estimator) -> str | None:
        return "random_seed" if self.parameters(part).get("random_seed", 0) is None else super().unset_seed(part)

    def folds(self, part: Estimator) -> InnerFolds | None:
        if descends_from(part, "mlxtend", *_SELECTORS):
            return InnerFolds(part.cv, classifies(part.estimator)) if part.cv else None
        if descends_from(part, "mlxtend", "StackingCVClassifier", "StackingCVRegressor"):
            return InnerFolds(part.cv, getattr(part, "stratify", False), part.shuffle, part.random_state)
        return None
