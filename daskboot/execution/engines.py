"""How each of a job's models is fitted: choosing its engine, or following a choice that was made elsewhere."""

import threading
from dataclasses import replace

from daskboot.engines.base import BlockEngine, ResampleSize
from daskboot.engines.blockwise import Gathering
from daskboot.engines.choice import ANY_FAST, Choice, Held, PreparedEachTime, block_engine_for, choose, driver_for
from daskboot.engines.driver import Driver
from daskboot.engines.refit import Refit
from daskboot.execution import memory
from daskboot.execution.blocks import Reader, share_used
from daskboot.job import Bundle, Job
from daskboot.plan import REFIT, Gathers, Pass, Role
from daskboot.problem import Problem
from daskboot.stats.tally import APPARENT

_GATHERED = "The data is larger than memory, so each resample's rows are gathered from all blocks."
# A process holds a share of the rows if it has room for so many copies. Its engines take about a quarter of that.
HELD_COPIES = 64
SMALL_RESAMPLE = 200_000  # rows that are gathered and fitted in less time than another pass over large data takes

Fitter = Driver | BlockEngine | None


class Engines:
    """The engines that one process has prepared. Passes with the very same models and rows share one."""

    def __init__(self, job: Job, reader: Reader) -> None:
        self._job = job
        self._reader = reader
        self._lock = threading.RLock()
        self._passes: tuple[Pass, ...] = ()
        self._prepared: dict[tuple[object, ...], Fitter] = {}

    def decide(self) -> tuple[Pass, ...]:
        """Choose the engines. One process does so for a whole run, and the others follow."""
        with self._lock:
            self._passes = self._passes or tuple(self._choose())
            return self._passes

    def of(self, served: Pass) -> Fitter:
        with self._lock:
            if (key := self._key(served)) not in self._prepared:
                self._prepared[key] = self._prepare(served)
            return self._prepared[key]

    def for_scores(self, bundle: Bundle) -> Fitter:
        """The real model, if there is room. On data larger than memory, the fit on all rows keeps its engine."""
        job = self._job
        served = bundle.served
        if served.gathers is Gathers.HELD or bundle.replicates != (APPARENT,):
            has_room = served.gathers is Gathers.HELD or served.has_room_to_refit
            return self.of(replace(served, engine=REFIT)) if has_room else None
        fitter = self.of(served)
        assert isinstance(fitter, BlockEngine)
        n_rows = job.plan.data.n_rows
        size = ResampleSize(n_rows, n_rows, job.row_bytes)
        return fitter if self._has_room(memory.of_replicate(job, fitter, size)) else None

    def _choose(self) -> list[Pass]:
        """Models under the same resampling are chosen for together, and come together."""
        job = self._job
        users: dict[int, list[int]] = {}
        for at, resampling in enumerate(job.resamplings):
            users.setdefault(id(resampling), []).append(at)
        made: dict[tuple[object, ...], list[Choice]] = {}
        passes: list[Pass] = []
        for positions in users.values():
            held = self._held(positions)
            key = (held, self._share_held(positions[0]), *(id(job.models[at]) for at in positions))
            if key not in made:
                made[key] = self._choose_for(positions, held, passes[0] if passes else None)
            for choice in made[key]:
                served = replace(choice.decision, models=tuple(positions[at] for at in choice.decision.models))
                passes.append(self._adopt(served, choice.driver))
        if lacking := [each for each in passes if not self._has_room(each.replicate_bytes)]:
            engines = {each: engine for each in passes if isinstance(engine := self.of(each), BlockEngine)}
            raise memory.refusal(job, engines, max(memory.most_drawn(job, each) for each in lacking))
        return passes

    def _held(self, positions: list[int]) -> Held:
        job = self._job
        if self._share_held(positions[0]):
            return Held.ALL
        gathered = self._gathered_by(Pass(tuple(positions), job.engine, ""))
        is_small = memory.most_drawn(job, gathered) <= SMALL_RESAMPLE
        return Held.RESAMPLE if is_small and self._has_room(gathered.replicate_bytes) else Held.BLOCK

    def _choose_for(self, positions: list[int], held: Held, base: Pass | None) -> list[Choice]:
        """`base` is the job's first pass, once that has been chosen."""
        job = self._job
        models = [job.models[at] for at in positions]
        role = job.plan.models[positions[0]].role
        if role is Role.TUNING and base:
            sample = job.problem_for(positions[0], self._reader.sample)
            return choose(models, sample, REFIT if job.engine == REFIT else ANY_FAST, held, base.engine != REFIT)
        problem = self._problem(positions[0])
        if job.scorers_read_model and role.is_scored:
            reason = "A scorer needs the fitted model."
            return [
                Choice(replace(each.decision, reason=reason), each.driver) for each in choose(models, problem, REFIT)
            ]
        return choose(models, problem, ANY_FAST if role.is_panel else job.engine, held)

    def _adopt(self, served: Pass, driver: Driver) -> Pass:
        """The pass as it will run, with the engine that has passed its trial kept for it."""
        job = self._job
        role = job.plan.role_of(served)
        if self._share_held(served.models[0]):
            if not (job.scorers and served.engine == REFIT) and role is not Role.TUNING:
                self._prepared[self._key(served)] = driver
            return served
        if isinstance(driver.engine, BlockEngine):
            served = self._gathered_by(served, driver.engine)
        else:
            served = self._gathered_by(replace(served, reason=f"{_GATHERED} {served.reason}"))
            if served.engine not in (REFIT, job.engine) and not self._has_room(served.replicate_bytes):
                reason = f"{_GATHERED} The model's own fit takes less memory than its engine."
                served = self._gathered_by(Pass(served.models, REFIT, reason))
        if (role.is_panel or role is Role.TUNING) and not self._has_room(served.replicate_bytes):
            return Pass(served.models, served.engine, "Its rows do not fit in memory.", gathers=Gathers.LEFT_OUT)
        return served

    def _gathered_by(self, served: Pass, engine: BlockEngine | None = None) -> Pass:
        job = self._job
        assert job.split
        models = job.models_of(served)
        engine = engine or Gathering(models, served)
        size = memory.resample_size(job, served)
        to_refit = memory.of_replicate(job, Gathering(models, replace(served, engine=REFIT)), size)
        return replace(
            served,
            gathers=engine.gathers,
            replicate_bytes=int(memory.of_replicate(job, engine, size)),
            sums_bytes=int(engine.replicate_bytes(size)) if engine.gathers is Gathers.SUMS else 0,
            has_room_to_refit=engine.gathers is Gathers.ROWS or to_refit <= job.split.for_each_thread,
        )

    def _prepare(self, served: Pass) -> Fitter:
        models = self._job.models_of(served)
        if served.gathers is Gathers.LEFT_OUT:
            return None
        if served.gathers is not Gathers.HELD and (served.gathers is Gathers.ROWS or served.engine == REFIT):
            return Gathering(models, served)
        problem = self._problem(served.models[0])
        if served.gathers is not Gathers.HELD:
            return block_engine_for(models, problem)
        if self._job.scorers and served.engine == REFIT:  # Scorers get the features just as they were given.
            return Driver(Refit(models, problem))
        if self._job.plan.role_of(served) is Role.TUNING and served.engine != REFIT:
            return Driver(PreparedEachTime(models, problem))
        return driver_for(served, models, problem)

    def _problem(self, model: int) -> Problem:
        """The rows on which a model's engine is prepared: all that it uses, or else a sample."""
        problem = self._reader.held(model).problem if self._share_held(model) else self._reader.sample
        return self._job.problem_for(model, problem)

    def _share_held(self, model: int) -> float:
        """The share of the rows that each process holds for a model, or 0 if the model has to gather its rows."""
        job = self._job
        share = share_used(job, model)
        is_small = share < 1 and self._has_room(HELD_COPIES * share * job.survey.n_rows * job.row_bytes)
        return share if job.split is None or is_small else 0

    def _has_room(self, n_bytes: float) -> bool:
        return self._job.split is None or n_bytes <= self._job.split.for_fits

    def _key(self, served: Pass) -> tuple[object, ...]:
        return (
            served.engine,
            served.gathers,
            self._share_held(served.models[0]),
            *map(id, self._job.models_of(served)),
        )
