"""The task graphs, and the pools that run them."""
