"""How far a run is to go, and how it tells of its progress."""

from collections.abc import Callable
from dataclasses import dataclass

from daskboot.plan import Plan, Role
from daskboot.stats.decompose import Totals
from daskboot.stats.losses import Loss
from daskboot.stats.uncertainty import estimates, rounds, within

# Takes the replicates done, those that the run now aims for, and a dashboard's link if there is one.
OnProgress = Callable[[float, int, str | None], None]


@dataclass(frozen=True)
class Goal:
    plan: Plan
    per_task: int | None
    on_progress: OnProgress

    @property
    def n_resamples(self) -> int:
        """With `tol`, the cap."""
        return self.plan.cap

    def stops(self, done: int) -> list[int]:
        """The B at which the run may end, from where it stands. They depend on nothing but the plan."""
        plan = self.plan
        stops = [plan.cap] if plan.tol is None else rounds(plan.cap, looks_early=plan.tol_is_default)
        return [stop for stop in stops if stop >= done]

    def reached(self, totals: Totals, loss: Loss, done: int) -> bool:
        if self.plan.tol is None or done == self.n_resamples:
            return done == self.n_resamples
        if done not in self.stops(done):
            return False
        _, corrected = estimates(totals, loss, done)
        return bool(within(self.plan.tol, corrected, done)[self.plan.entries(Role.BASE)].all())
