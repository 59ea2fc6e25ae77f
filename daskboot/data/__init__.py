"""Turning what users hold, in memory or in files, into a `Dataset`."""
