"""Filling this machine's cores with fits of the model itself, on loky's worker processes."""
