"""category_encoders: one of its wrappers cross-validates."""

from daskboot.models.adapters.base import Adapter, Folds
from daskboot.models.classes import descends_from
from daskboot.models.estimator import Estimator


class CategoryEncoders(Adapter):
    def folds(self, part: Estimator) -> Folds | None:
        if not descends_from(part, "category_encoders", "NestedCVWrapper"):
            return None
        return Folds(part.cv, stratified=True, shuffle=part.shuffle, random_state=part.random_state)
