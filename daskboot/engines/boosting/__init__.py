"""Gradient boosting on binned features."""
