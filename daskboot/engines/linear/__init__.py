"""Linear models, from sums of products."""
