"""The public verbs. `running.py` has the steps that they all take."""

from daskboot.api.verbs import bias_variance, compare, diagnose, learning_curve, load, prepare, sweep

__all__ = ["bias_variance", "compare", "diagnose", "learning_curve", "load", "prepare", "sweep"]
