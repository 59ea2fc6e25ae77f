"""The public verbs: check the arguments, build a job, run it, wrap the result."""

from daskboot.api.verbs import bias_variance, compare, diagnose, learning_curve, load, sweep

__all__ = ["bias_variance", "compare", "diagnose", "learning_curve", "load", "sweep"]
