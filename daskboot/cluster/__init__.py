"""Where and in what order tasks run. This is the only package that knows Dask's scheduler."""
