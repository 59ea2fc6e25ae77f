"""Logistic regression, for many resamples in one pass."""
