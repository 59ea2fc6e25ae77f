"""The compiled parts of the logistic engine."""
