"""Resampling schemes: from a replicate's key to how often each row is drawn."""

from daskboot.stats.resampling.base import NO_CLASSES, AllRows, Population, Resampling, Strata
from daskboot.stats.resampling.blocks import BlockBootstrap
from daskboot.stats.resampling.bootstrap import Bootstrap
from daskboot.stats.resampling.listed import Listed

__all__ = ["NO_CLASSES", "AllRows", "BlockBootstrap", "Bootstrap", "Listed", "Population", "Resampling", "Strata"]
