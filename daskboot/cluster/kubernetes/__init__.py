"""Clusters that Dask's Kubernetes operator runs."""
