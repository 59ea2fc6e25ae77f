"""The statistics of `diagnose`: its resamplings, and the terms, remedies and verdict that follow from them."""
