"""The statistics: drawing resamples, tallying predictions, and the terms that follow."""
