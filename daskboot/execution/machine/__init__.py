"""Filling this machine's cores with fits of the model itself: threads here, helped by the kept local cluster."""
