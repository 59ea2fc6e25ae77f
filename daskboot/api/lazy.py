"""Arguments that are Dask collections. Computed apart, the results of a shuffle may differ in their order."""

from dataclasses import replace
from typing import Any

import pandas as pd

from daskboot.api.fit_params import length
from daskboot.api.options import Options
from daskboot.errors import InputError
from daskboot.stats.resampling import Bootstrap

_UNORDERED_SHUFFLES = ("diskshuffle", "p2p")  # in the names of Dask's tasks


def computed_together(X: object, y: object, options: Options) -> tuple[object, object, Options]:
    """The arguments with nothing left to compute, but for an X whose partitions the workers can compute one by one."""
    params = {f"params[{name!r}]": value for name, value in (options.params or {}).items()}
    resampling = options.resampling
    given = {"X": X, "y": y, "groups": options.groups, "sample_weight": options.sample_weight, **params}
    given["stratify"] = resampling.stratify if isinstance(resampling, Bootstrap) else None
    if any(map(_is_dask, given.values())):
        given = _together(given)
        if isinstance(resampling, Bootstrap):
            resampling = replace(resampling, stratify=given["stratify"])
        params = {name: given[f"params[{name!r}]"] for name in options.params or {}}
        options = replace(
            options, groups=given["groups"], sample_weight=given["sample_weight"], resampling=resampling, params=params
        )
    if options.test_data and any(map(_is_dask, options.test_data)):
        test = _together(dict(zip(["X_test", "y_test"], options.test_data, strict=True)))
        options = replace(options, test=tuple(test.values()))
    return given["X"], given["y"], options


def _together(given: dict[str, Any]) -> dict[str, Any]:
    """The first argument is the table."""
    import dask

    lazy = {name: value for name, value in given.items() if _is_dask(value)}
    shuffles = {name: _shuffles(value) for name, value in lazy.items()}
    table = next(iter(given))
    if hasattr(lazy.get(table), "columns") and not any(shuffles.values()) and _can_stay_lazy(lazy[table]):
        del lazy[table]
    arrays = {name: value for name, value in lazy.items() if hasattr(value, "chunks")}
    frames = {name: value for name, value in lazy.items() if name not in arrays}
    given = given | dask.compute(arrays)[0] | _computed_frames(frames, any(shuffles.values()))
    if any(shuffles.values()):
        _require_one_order(given, {name: (shuffles[name], name in arrays) for name in lazy})
    return given


def _can_stay_lazy(frame: Any) -> bool:
    """Whether each partition can be computed alone, anywhere, from something other than this process's memory.

    A graph that holds its rows would travel with all columns.
    """
    from dask.core import get_deps

    graph = dict(frame.optimize().__dask_graph__())
    if any(hasattr(task, "client") for task in graph.values()):
        return False
    dependencies, dependents = get_deps(graph)
    roots = [getattr(task, "value", task) for key, task in graph.items() if not dependencies[key]]
    if all(isinstance(root, pd.DataFrame) for root in roots):
        return False
    return all(len(keys) <= 1 for keys in (*dependencies.values(), *dependents.values()))


def _computed_frames(frames: dict[str, Any], are_shuffled: bool) -> dict[str, Any]:
    import dask

    if not are_shuffled or len(frames) < 2:
        return dict(dask.compute(frames)[0])
    from dask.dataframe.dispatch import concat

    # To leave out unused columns, the optimizer may give each frame a shuffle of its own.
    (partitions,) = dask.compute({name: frame.to_delayed(optimize_graph=False) for name, frame in frames.items()})
    return {name: concat(parts) for name, parts in partitions.items()}


def _require_one_order(values: dict[str, Any], histories: dict[str, object]) -> None:
    """Arguments with a value for each row must have had the same shuffles, or show by their index that they agree."""
    (table, rows), *others = values.items()
    for name, value in others:
        if length(value) == length(rows) and histories.get(name) != histories.get(table):
            are_labelled = all(isinstance(each, pd.Series | pd.DataFrame) for each in (rows, value))
            if not (are_labelled and rows.index.is_unique and rows.index.equals(value.index)):
                raise InputError(
                    f"{table} and {name} do not come of one run of a Dask shuffle, merge or sort, so their rows may "
                    "differ in order. Call persist() on the shuffled DataFrame, and take both from the result."
                )


def _is_dask(value: object) -> bool:
    return hasattr(value, "__dask_graph__") and hasattr(value, "compute")


def _shuffles(collection: Any) -> set[str]:
    names = {str(key[0] if isinstance(key, tuple) else key) for key in collection.__dask_graph__()}
    return {name for name in names if any(sign in name for sign in _UNORDERED_SHUFFLES)}
