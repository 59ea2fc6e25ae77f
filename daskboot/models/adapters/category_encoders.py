"""category_encoders: one of its wrappers cross-validates."""

from daskboot.models.adapters.base import Adapter, InnerFolds
from daskboot.models.classes import descends_from
from daskboot.models.estimator import Estimator


class CategoryEncoders(Adapter):
    def folds(self, part: Estimator) -> InnerFolds | None:
        if not descends_from(part, "category_encoders", "NestedCVWrapper"):
            return None
        return InnerFolds(part.cv, stratified=True, shuffle=part.shuffle, random_state=part.random_state)
