"""LightGBM: it takes all cores, prints lines for each tree, and has several names for one parameter."""

from daskboot.models.adapters.base import Adapter
from daskboot.models.estimator import Estimator

_THREADS = {"n_jobs", "nthread", "nthreads", "num_thread", "num_threads"}
_SEEDS = {"seed", "random_seed"}  # beside `random_state`
_LOG = {"verbose", "verbosity"}


class LightGBM(Adapter):
    def releases_gil(self, part: Estimator) -> bool:
        return True

    def prepare(self, part: Estimator) -> None:
        given = self.parameters(part).keys()
        part.set_params(**dict.fromkeys(_THREADS & given, 1))
        if not _LOG & given:
            part.set_params(verbose=-1)

    def unset_seed(self, part: Estimator) -> str | None:
        return None if _SEEDS & self.parameters(part).keys() else super().unset_seed(part)
