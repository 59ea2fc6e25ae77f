"""Nearest neighbours, from lists that all resamples share."""
