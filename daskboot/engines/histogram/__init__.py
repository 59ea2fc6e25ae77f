"""Compiled gradient boosting on binned features, step for step as scikit-learn does it."""
