"""Resampling schemes: from a replicate's key to how often each row is drawn."""

from daskboot.stats.resampling.base import NO_CLASSES, Population, Resampling, Strata, all_rows
from daskboot.stats.resampling.blocks import BlockBootstrap
from daskboot.stats.resampling.bootstrap import Bootstrap
from daskboot.stats.resampling.forecast import Forecast, RollingOrigins, Timeline
from daskboot.stats.resampling.listed import Listed

__all__ = [
    "NO_CLASSES",
    "BlockBootstrap",
    "Bootstrap",
    "Forecast",
    "Listed",
    "Population",
    "Resampling",
    "RollingOrigins",
    "Strata",
    "Timeline",
    "all_rows",
]
