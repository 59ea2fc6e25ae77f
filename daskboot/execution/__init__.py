"""The task graph, and the pools that run it."""
